"""From what the admin asks for to the configuration that an upgrade puts in force."""

import shutil
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from fedfire.core.arrays import Vector
from fedfire.core.errors import FedfireError
from fedfire.core.storage import make_private_folder, write_atomically
from fedfire.federation.admin.commands import AdminClient
from fedfire.federation.members.bundle import AUTHORITY_KEY, KEY, Bundle
from fedfire.federation.members.joining import issue_bundle
from fedfire.federation.members.status import Status
from fedfire.federation.state.charter import ADMIN, Configuration
from fedfire.federation.state.protocol import PROTOCOL
from fedfire.federation.state.signing import key_text, new_key
from fedfire.training.runs.export import open_trained
from fedfire.training.runs.fine_tuning import (
    MISFIT,
    chosen_settings,
    inherited_settings,
    model_file,
)
from fedfire.training.settings.experiment import Experiment, experiment, given_settings
from fedfire.training.settings.groups import FEDERATION_KEYS, RESETTING_FIELDS, THRESHOLD_FIELDS
from fedfire.training.settings.specs import allow_plugins
from fedfire.training.tasks import create_task
from fedfire.training.tasks.fire import FireTask
from fedfire.training.tasks.fire_files import CUTOUTS_FILE, START_FILE


class NothingToChangeError(FedfireError):
    """An upgrade that asks for what the federation already has."""

    def __init__(self) -> None:
        super().__init__("Nothing would change; the federation already has these settings.")


@dataclass(frozen=True)
class Changes:
    """What the admin asks of an upgrade. ``settings`` may name a backbone, or its weights."""

    settings: Mapping[str, object] = field(default_factory=dict)
    public_images: Path | None = None
    model: Path | None = None
    admin_key: str | None = None


def upgrade(
    client: AdminClient, changes: Changes, patience: float, successor: AdminClient | None = None
) -> tuple[Configuration, list[str]]:
    """Also gives the reason for each member that cannot follow yet."""
    client.bundle.require_admin()
    common, statuses = client.agreed_view(patience)
    configuration = configure(client.bundle, common, changes)
    text = configuration.model_dump_json()
    left_behind = client.stage(text, statuses)
    if successor:
        _hand_over(client.bundle, successor.bundle)
    client.give_command("upgrade", patience, upgrade=text, successor=successor)
    return configuration, left_behind


def configure(admin: Bundle, common: Status, changes: Changes) -> Configuration:
    """Its files are then in the admin's bundle."""
    current = admin.charter.configured(common.upgrade)
    before = _fire(admin.state_machine.require(current))
    trained, trained_weights = open_trained(changes.model) if changes.model else (None, None)
    source = _fire(trained) if trained else before

    settings = _settings(current.settings, trained.settings if trained else None, changes.settings)
    if not settings.weights and _backbone_of(settings) == _backbone_of(source.settings):
        settings = settings.model_copy(update={"weights": source.backbone.path})
    public_images = changes.public_images or settings.seed_images
    task = _fire(create_task(settings.model_copy(update={"seed_images": public_images})))

    weights = _weights(source, task, trained_weights)
    is_replaced = weights is not None
    origin = None if is_replaced else before.origin
    _choose_flames_by_a_model(task, admin, changes)
    files = _files(admin, before, task) if _needs_files(before, task) else current.files
    settings = settings.without_paths()
    upgraded = Configuration(
        protocol=PROTOCOL,
        settings=settings,
        files=files,
        admin_key=changes.admin_key or public_key_of(admin),  # Not what a server says it is.
        weights=None if weights is None else admin.files.add_weights(weights),
        origin=None if origin is None else admin.files.add_weights(origin),
        resets=is_replaced or _changes_what_is_carried(current.settings, settings),
        then=_then(current.settings, settings, common, changes, is_replaced=is_replaced),
    )

    if not is_replaced and _essence(upgraded) == _essence(current):
        raise NothingToChangeError
    sizes = {digest: admin.files.size(digest) for digest in upgraded.digests}
    return upgraded.model_copy(update={"sizes": sizes})


def successor_of(admin: Bundle, folder: Path) -> Bundle:
    """A whole admin's bundle with a new key. If it is already there, it keeps its key."""
    admin.require_admin()
    if (folder / KEY).exists():
        other = Bundle(folder)
        if other.domain != admin.domain or other.name != ADMIN or folder.samefile(admin.path):
            raise FedfireError(
                f"{folder} holds another key, and keys are never replaced; use a new folder."
            )
    else:
        write_atomically(folder / AUTHORITY_KEY, admin.read(AUTHORITY_KEY))
        issue_bundle(admin, ADMIN, new_key(), folder)
    return Bundle(folder)


def public_key_of(bundle: Bundle) -> str:
    return key_text(bundle.key.public_key())


def _hand_over(admin: Bundle, successor: Bundle) -> None:
    files = admin.state_folder / "files"
    if files.exists():
        make_private_folder(successor.state_folder)
        shutil.copytree(files, successor.state_folder / "files", dirs_exist_ok=True)


def _settings(
    current: Experiment, recipe: Experiment | None, changes: Mapping[str, object]
) -> Experiment:
    if "from" in given_settings(changes):
        raise FedfireError("An upgrade takes its model as --from MODEL, and not as a setting.")
    base = chosen_settings(current)
    if recipe:
        kept = current.model_dump(by_alias=True)
        base = inherited_settings(recipe) | {key: kept[key] for key in FEDERATION_KEYS}
    allow_plugins(given_settings(changes))
    settings = experiment(base, changes)
    settings.load_plugins()
    settings.refuse_what_sites_decide()
    return settings


def _choose_flames_by_a_model(task: FireTask, admin: Bundle, changes: Changes) -> None:
    """A model that fits picks the flames that sites lay into their frames."""
    model = model_file(changes.model) if changes.model else _fire(admin.task(None)).start
    if model:
        with suppress(FedfireError):
            task.read_model(model)
            task.start = model


def _changes_what_is_carried(before: Experiment, after: Experiment) -> bool:
    return any(getattr(before, key) != getattr(after, key) for key in RESETTING_FIELDS)


def _essence(configuration: Configuration) -> dict[str, object]:
    return configuration.model_dump(include={"settings", "files", "admin_key"})


def _backbone_of(settings: Experiment) -> tuple[str, str]:
    return settings.backbone, settings.pooling


def _needs_files(before: FireTask, task: FireTask) -> bool:
    needs_views = bool(task.settings.altered_views) and not before.settings.altered_views
    return bool(task.settings.seed_images) or task.fingerprint != before.fingerprint or needs_views


def _files(admin: Bundle, before: FireTask, task: FireTask) -> dict[str, str]:
    has_examples = task.settings.seed_images or task.has_public_examples
    if not has_examples and (before.reference or before.has_public_examples):
        raise FedfireError(
            "The features of the public images do not fit the new backbone or recipe; name the "
            "images again with --public-images."
        )
    left_out = {START_FILE}
    if CUTOUTS_FILE not in admin.charter.files:  # Its founder has not chosen to share pictures.
        left_out.add(CUTOUTS_FILE)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        names = task.write(folder)
        return {
            name: admin.files.add((folder / name).read_bytes())
            for name in names
            if name not in left_out
        }


def _weights(source: FireTask, task: FireTask, trained: Vector | None) -> Vector | None:
    """None if the federation's own still fit."""
    fits = (task.fingerprint, task.network.layout) == (source.fingerprint, source.network.layout)
    if trained is not None and not fits:
        raise FedfireError(MISFIT)
    return trained if fits else task.initial_weights()


def _then(
    before: Experiment, after: Experiment, common: Status, changes: Changes, *, is_replaced: bool
) -> Literal["continue", "wait", "publish", "train"]:
    if changes.model:
        return "publish"
    if is_replaced:  # No site may be left with untrained weights as its newest model.
        return "train" if common.campaign else "wait"
    is_same = before.model_dump(include=THRESHOLD_FIELDS) == after.model_dump(
        include=THRESHOLD_FIELDS
    )
    return "continue" if is_same or not common.campaign else "publish"


def _fire(task: object) -> FireTask:
    if not isinstance(task, FireTask):
        raise FedfireError("Real nodes train only on fire; name a model that detects it.")
    return task
