"""The settings that name classes: ``arc+median``, ``sign-flip@3/my_package.Stall@9``."""

from collections.abc import Iterator, Mapping
from typing import Any

from fedfire.attacks import ATTACKS
from fedfire.compression import CODECS
from fedfire.core.errors import FedfireError
from fedfire.core.plugins import allow, is_dotted_path
from fedfire.core.registry import Registry
from fedfire.defenses import RULES, STEPS
from fedfire.defenses.base import Defense, Rule
from fedfire.defenses.chain import create_defense
from fedfire.training.pytorch import OWN_TASKS
from fedfire.training.settings.task_profiles import BUILT_IN_TASKS

REGISTRIES: dict[str, Registry[Any]] = {
    "task": OWN_TASKS,
    "compression": CODECS,
    "defense": RULES,
    "attack": ATTACKS,
}
_SEPARATORS = {"defense": "+", "attack": "/"}  # Between steps, and between phases.


def spelt_out(key: str, spec: str) -> str:
    """The spelling that is stored: our names in lower case, and others' as dotted paths."""
    if key == "task" and spec.lower() in BUILT_IN_TASKS:
        return spec.lower()
    if key == "defense":
        *steps, rule = spec.split("+")
        return "+".join([*map(STEPS.spelt_out, steps), RULES.spelt_out(rule)])
    if key == "attack":
        phases = (phase.partition("@") for phase in spec.split("/"))
        return "/".join(ATTACKS.spelt_out(name) + at + when for name, at, when in phases)
    return REGISTRIES[key].spelt_out(spec)


def dotted_paths(settings: Mapping[str, object]) -> Iterator[tuple[str, str]]:
    """Each class from outside fedfire, with the setting that names it."""
    for key in REGISTRIES:
        spec = str(settings.get(key) or "")
        parts = spec.split(_SEPARATORS[key]) if key in _SEPARATORS else [spec]
        for part in parts:
            without_rounds = part.partition("@")[0]
            name = without_rounds.partition(":")[0].strip()
            if is_dotted_path(name):
                yield key, name


def allow_plugins(settings: Mapping[str, object]) -> None:
    """Let them be imported. Only for settings that a person on this machine gave."""
    for _, path in dotted_paths(settings):
        allow(path)


def resolve_defense(given: str | Rule) -> Defense:
    """The defense that a program passes."""
    if isinstance(given, str):
        spec = spelt_out("defense", given)
        allow_plugins({"defense": spec})
        return create_defense(spec)
    if not isinstance(given, Rule):
        raise FedfireError(
            f"{given!r} is no defense; pass a name such as 'median', or an instance of a Rule."
        )
    return given
