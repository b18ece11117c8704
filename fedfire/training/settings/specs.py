"""The settings that name classes: ``arc+median``, ``sign-flip@3/my_package.Stall@9``."""

from collections.abc import Iterator, Mapping
from typing import Any

from fedfire.attacks import ATTACKS
from fedfire.compression import CODECS
from fedfire.core.errors import FedfireError
from fedfire.core.plugins import allow, is_dotted_path
from fedfire.core.registry import Registry
from fedfire.data.fetch.research_sets import RESEARCH_SETS
from fedfire.defenses import RULES, STEPS
from fedfire.defenses.base import Defense, Rule
from fedfire.defenses.chain import create_defense
from fedfire.training.pytorch import OWN_TASKS

REGISTRIES: dict[str, Registry[Any]] = {
    "task": OWN_TASKS,
    "compression": CODECS,
    "defense": RULES,
    "attack": ATTACKS,
}


def spelt_out(key: str, spec: str) -> str:
    if key == "task" and spec.lower() in {"fire", *RESEARCH_SETS}:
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
        spec, separator = str(settings.get(key) or ""), {"defense": "+", "attack": "/"}.get(key)
        for part in spec.split(separator) if separator else [spec]:
            if is_dotted_path(name := part.partition("@")[0].partition(":")[0].strip()):
                yield key, name


def allow_plugins(settings: Mapping[str, object]) -> None:
    """Only for settings that a person on this machine gave."""
    for _, path in dotted_paths(settings):
        allow(path)


def own_defense(given: str | Rule) -> Defense:
    """The defense that a program passes."""
    if isinstance(given, str):
        allow_plugins({"defense": (spec := spelt_out("defense", given))})
        return create_defense(spec)
    if not isinstance(given, Rule):
        raise FedfireError(
            f"{given!r} is no defense; pass a name such as 'median', or an instance of a Rule."
        )
    return given
