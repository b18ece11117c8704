"""The site's own work: its images, its signed updates, and the models that campaigns end with."""

import logging
import shutil
import threading
from dataclasses import dataclass
from pathlib import Path

from fedfire.attacks.plan import AttackPlan
from fedfire.consensus import wire_pb2 as wire
from fedfire.consensus.state import FederationState
from fedfire.data.manifest import MANIFEST_FILE, Manifest, read_manifest
from fedfire.data.prepare import prepare
from fedfire.errors import FedfireError
from fedfire.federation.bundle import Bundle
from fedfire.flower.signed import own_update
from fedfire.rounds.client import Client, examples_of
from fedfire.rounds.client_state import ClientStateFile
from fedfire.rounds.messages import TrainReply
from fedfire.runs.folder import RunConfig
from fedfire.runs.summary import finish
from fedfire.storage import write_record

_CAMPAIGNS_KEPT = 5

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class UpdateSigner:
    """Signs for one block. ``was_there`` says that the node stood ready for the one before."""

    bundle: Bundle
    site: Client
    federation: FederationState
    was_there: bool

    def sign(self, report: TrainReply) -> wire.Update:
        update = wire.Update(
            node=self.bundle.name,
            statement=report.statement,
            payload=report.payload,
            answered_before=self.was_there,
        )
        self.bundle.domain.sign(update, self.bundle.key, self.federation.head)
        return update


def open_client(bundle: Bundle, manifest: Manifest, attack: str | None) -> Client:
    """Spare images are trained on too: the sampler balances the classes without losing any."""
    kit, training = bundle.rules.kit, [e for e in manifest.images if e.split in {"train", "spare"}]
    return Client(
        bundle.name,
        kit,
        examples_of(training, kit.backbone, altered=bool(kit.settings.altered_views)),
        examples_of(manifest.split("validation"), kit.backbone),
        ClientStateFile(bundle.state_folder / "carry.safetensors"),
        AttackPlan.parse(attack),
    )


class Site:
    """Safe to call from any thread; the work itself is done one piece at a time."""

    def __init__(self, bundle: Bundle, data: Path, attack: str | None) -> None:
        self._bundle, self._data, self.attack = bundle, data.absolute(), attack
        self.dataset = bundle.state_folder.absolute() / "dataset"
        self._lock, self.is_ready = threading.RLock(), False
        self._loaded: tuple[int, Manifest, Client] | None = None
        self._last: tuple[bytes, wire.Update] | None = None

    def get_ready(self, campaign: int) -> tuple[Manifest, Client]:
        """Each campaign looks for new images, and extracts their features."""
        with self._lock:
            if not self._loaded or self._loaded[0] < campaign:
                self._loaded = None  # Or both sets of features would be in memory at once.
                manifest = self._take_stock()
                self._loaded = campaign, manifest, open_client(self._bundle, manifest, self.attack)
                self.is_ready = True
                log.info("Ready with %d training images.", len(self._loaded[2].training))
            return self._loaded[1:]

    def update(self, federation: FederationState, was_there: bool) -> wire.Update:
        with self._lock:
            if not self._last or self._last[0] != federation.head:
                pen = UpdateSigner(
                    self._bundle,
                    self.get_ready(federation.control.campaign)[1],
                    federation,
                    was_there,
                )
                phase = federation.phase(self._bundle.charter.settings)
                if not (update := phase and own_update(pen, phase)):
                    raise FedfireError("This node has no update for that block.")
                self._last = federation.head, update
            return self._last[1]

    def publish(self, federation: FederationState) -> None:
        campaign = federation.control.campaign
        with self._lock:
            is_due = campaign and not federation.control.is_training
            if is_due and not self._bundle.campaign_folder(campaign).is_finished:
                publish(self._bundle, federation, self.dataset, self.get_ready(campaign)[0])

    def _take_stock(self) -> Manifest:
        if not (self._data / MANIFEST_FILE).exists():
            return prepare([self._data], self.dataset)
        write_record(self.dataset / MANIFEST_FILE, manifest := located(self._data))
        return manifest


def located(dataset: Path) -> Manifest:
    """A share that holds its images has relative paths, so that it can be moved."""
    manifest = read_manifest(dataset)
    images = [e.model_copy(update={"path": str(dataset / e.path)}) for e in manifest.images]
    return manifest.model_copy(update={"images": images})


def publish(bundle: Bundle, federation: FederationState, dataset: Path, manifest: Manifest) -> None:
    """Write an ended campaign as a run folder, which ``predict`` and ``export`` take."""
    folder, kit = bundle.campaign_folder(federation.control.campaign), bundle.rules.kit
    folder.describe(
        RunConfig(
            settings=kit.settings,
            dataset=dataset,
            images=manifest.digest(),
            backbone=kit.fingerprint,
        )
    )
    kit.write(folder.path)
    summary = finish(folder, kit, federation.state, manifest, attackers=None)
    log.info("The campaign has ended. Its model, %s, is in %s", summary.model_sha256, folder.path)
    for old in sorted(folder.path.parent.iterdir())[:-_CAMPAIGNS_KEPT]:
        shutil.rmtree(old)
