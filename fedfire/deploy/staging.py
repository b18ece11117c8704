"""Founds a described federation once, as one self-contained folder for each member."""

import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path, PurePath

from fedfire.core.address import Address
from fedfire.core.errors import FedfireError, unknown
from fedfire.core.storage import (
    PRIVATE_FOLDER,
    Record,
    exclusively,
    read_record,
    touch_private,
    write_record,
)
from fedfire.data.dataset.manifest import MANIFEST_FILE, read_manifest
from fedfire.data.vocabulary import LABELS_WITH_SMOKE
from fedfire.deploy.config import DeploymentConfig
from fedfire.federation.admin.founding import provision
from fedfire.federation.members.bundle import DATA
from fedfire.federation.state.charter import ADMIN, SERVER
from fedfire.training.tasks.demo import demo_dataset, own_dataset, with_reachable_backbone

PORT = 7450
_BUNDLES = "bundles"
_STAGED = "staged.json"
_FREE_TO_CHANGE = {"attackers", "ec2"}


class StagedFederation(Record):
    """The description that a deployment was founded on, and where its members listen."""

    description: DeploymentConfig
    addresses: dict[str, str]


@dataclass(frozen=True)
class StagedMember:
    """A member's bundle and command. ``port`` is None for a node that only calls a server."""

    name: str
    bundle: Path
    port: int | None
    attack: str | None = None

    @property
    def command(self) -> str:
        return "server" if self.name == SERVER else "node"

    @property
    def options(self) -> list[str]:
        return ["--attack", self.attack] if self.attack else []

    def arguments(self, bundle: PurePath | str) -> list[str]:
        """What follows ``fedfire``, once the bundle lies at that place."""
        return [self.command, str(bundle), *self.options]


def stage(
    description: DeploymentConfig, address_of: Callable[[str], str], folder: Path
) -> list[StagedMember]:
    """``address_of`` gives a member's HOST:PORT, and is asked only the first time.

    The first campaign begins by itself once all are ready, so the admin's key stays here.
    """
    with exclusively(folder, f"Another command is setting up {folder}; wait for it."):
        earlier = staged(folder)
        if earlier:
            _refuse_changes(earlier.description, description, folder)
            record = earlier.model_copy(update={"description": description})
            write_record(folder / _BUNDLES / _STAGED, record)
        else:
            _provision(description, address_of, folder)
    return members(folder)


def staged(folder: Path) -> StagedFederation | None:
    path = folder / _BUNDLES / _STAGED
    return read_record(path, StagedFederation) if path.exists() else None


def members(folder: Path) -> list[StagedMember]:
    record = staged(folder)
    if not record:
        raise FedfireError(f"Nothing is deployed in {folder}; run `up`, or give its --name.")
    ports = {name: Address.parse(address).port for name, address in record.addresses.items()}
    attacks = record.description.attackers
    return [
        StagedMember(name, folder / _BUNDLES / name, ports.get(name), attacks.get(name))
        for name in record.description.members
    ]


def chosen(folder: Path, name: str | None) -> list[StagedMember]:
    """That member, or all."""
    everyone = members(folder)
    named = [member for member in everyone if name in (None, member.name)]
    if not named:
        raise unknown("member", str(name), (member.name for member in everyone))
    return named


def admin_bundle(folder: Path) -> Path:
    return folder / _BUNDLES / ADMIN


def _provision(
    description: DeploymentConfig, address_of: Callable[[str], str], folder: Path
) -> None:
    folder.chmod(PRIVATE_FOLDER)
    is_fixed = description.topology == "fixed"
    names = description.node_names
    listeners = [SERVER] if is_fixed else names
    addresses = {name: address_of(name) for name in listeners}
    dataset = own_dataset(description.data) if description.data else demo_dataset()
    settings = description.experiment()

    draft = folder / ".draft"
    shutil.rmtree(draft, ignore_errors=True)
    provision(
        draft,
        {name: addresses[SERVER if is_fixed else name] for name in names},
        settings if description.data else with_reachable_backbone(settings),
        public_images=description.public_images,
        dataset=dataset,
        server=addresses.get(SERVER),
        start=True,
    )
    for number, name in enumerate(names):
        _move_images_in(draft / name / DATA, slice(number, None, len(names)))
    write_record(draft / _STAGED, StagedFederation(description=description, addresses=addresses))
    draft.replace(folder / _BUNDLES)


def _move_images_in(share: Path, test_share: slice) -> None:
    """The test split is dealt out too, so that no image is at two sites."""
    manifest = read_manifest(share)
    entries = [entry for entry in manifest.images if entry.split != "test"]
    entries += manifest.split("test", LABELS_WITH_SMOKE)[test_share]
    images = []
    for entry in entries:
        path = f"images/{entry.sha256}{Path(entry.path).suffix.lower()}"
        touch_private(share / path)
        shutil.copyfile(entry.path, share / path)
        images.append(entry.model_copy(update={"path": path}))
    write_record(share / MANIFEST_FILE, manifest.model_copy(update={"images": images}))


def _refuse_changes(before: DeploymentConfig, now: DeploymentConfig, folder: Path) -> None:
    before = _resolved(before)
    now = _resolved(now)
    changed = [key for key, value in now if value != getattr(before, key)]
    if not (now.model or before.model) and now.experiment() == before.experiment():
        changed = [key for key in changed if key != "settings"]
    differences = [key for key in changed if key not in _FREE_TO_CHANGE]
    if differences:
        raise FedfireError(
            f"{folder} holds a federation that differs in {', '.join(differences)}; "
            "repeat its options, or use another --name."
        )


def _resolved(config: DeploymentConfig) -> DeploymentConfig:
    """So that two spellings of a path are equal."""
    paths = {key: value.resolve() for key, value in config if isinstance(value, Path)}
    return config.model_copy(update=paths)
