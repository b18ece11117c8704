"""The site's own work: its images, its signed updates, and the models that campaigns end with."""

import logging
import shutil
import threading
from dataclasses import dataclass
from pathlib import Path

from fedfire.attacks.plan import AttackPlan
from fedfire.consensus import wire_pb2 as wire
from fedfire.consensus.state import Ledger
from fedfire.data.manifest import MANIFEST_FILE, Manifest, read_manifest
from fedfire.data.prepare import prepare
from fedfire.errors import FedfireError
from fedfire.federation.bundle import Bundle
from fedfire.flower.signed import own_update
from fedfire.rounds.client import Site, examples_of
from fedfire.rounds.client_state import CarryFile
from fedfire.rounds.messages import Report
from fedfire.runs.folder import RunConfig
from fedfire.runs.summary import finish
from fedfire.storage import write_record

_CAMPAIGNS_KEPT = 5

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Pen:
    """Signs for one block. ``was_there`` says that the node stood ready for the one before."""

    bundle: Bundle
    site: Site
    ledger: Ledger
    was_there: bool

    def sign(self, report: Report) -> wire.Update:
        update = wire.Update(
            node=self.bundle.name,
            statement=report.statement,
            payload=report.payload,
            answered_before=self.was_there,
        )
        self.bundle.notary.sign(update, self.bundle.key, self.ledger.head)
        return update


def open_site(bundle: Bundle, manifest: Manifest, attack: str | None) -> Site:
    """Spare images are trained on too: the sampler balances the classes without losing any."""
    kit, training = bundle.rules.kit, [e for e in manifest.images if e.split in {"train", "spare"}]
    return Site(
        bundle.name,
        kit,
        examples_of(training, kit.backbone, altered=bool(kit.settings.altered_views)),
        examples_of(manifest.split("validation"), kit.backbone),
        CarryFile(bundle.state_folder / "carry.safetensors"),
        AttackPlan.parse(attack),
    )


class Contributor:
    """Safe to call from any thread; the work itself is done one piece at a time."""

    def __init__(self, bundle: Bundle, data: Path, attack: str | None) -> None:
        self._bundle, self._data, self.attack = bundle, data.absolute(), attack
        self.dataset = bundle.state_folder.absolute() / "dataset"
        self._lock, self.is_ready = threading.RLock(), False
        self._loaded: tuple[int, Manifest, Site] | None = None
        self._last: tuple[bytes, wire.Update] | None = None

    def get_ready(self, campaign: int) -> tuple[Manifest, Site]:
        """Each campaign looks for new images, and extracts their features."""
        with self._lock:
            if not self._loaded or self._loaded[0] < campaign:
                self._loaded = None  # Or both sets of features would be in memory at once.
                manifest = self._take_stock()
                self._loaded = campaign, manifest, open_site(self._bundle, manifest, self.attack)
                self.is_ready = True
                log.info("Ready with %d training images.", len(self._loaded[2].training))
            return self._loaded[1:]

    def update(self, ledger: Ledger, was_there: bool) -> wire.Update:
        with self._lock:
            if not self._last or self._last[0] != ledger.head:
                pen = Pen(
                    self._bundle, self.get_ready(ledger.affairs.campaign)[1], ledger, was_there
                )
                task = ledger.task(self._bundle.charter.settings)
                if not (update := task and own_update(pen, task)):
                    raise FedfireError("This node has no update for that block.")
                self._last = ledger.head, update
            return self._last[1]

    def publish(self, ledger: Ledger) -> None:
        campaign = ledger.affairs.campaign
        with self._lock:
            is_due = campaign and not ledger.affairs.is_training
            if is_due and not self._bundle.campaign_folder(campaign).is_finished:
                publish(self._bundle, ledger, self.dataset, self.get_ready(campaign)[0])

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


def publish(bundle: Bundle, ledger: Ledger, dataset: Path, manifest: Manifest) -> None:
    """Write an ended campaign as a run folder, which ``predict`` and ``export`` take."""
    folder, kit = bundle.campaign_folder(ledger.affairs.campaign), bundle.rules.kit
    folder.describe(
        RunConfig(
            settings=kit.settings,
            dataset=dataset,
            images=manifest.digest(),
            backbone=kit.fingerprint,
        )
    )
    kit.write(folder.path)
    summary = finish(folder, kit, ledger.state, manifest, attackers=None)
    log.info("The campaign has ended. Its model, %s, is in %s", summary.model_sha256, folder.path)
    for old in sorted(folder.path.parent.iterdir())[:-_CAMPAIGNS_KEPT]:
        shutil.rmtree(old)
