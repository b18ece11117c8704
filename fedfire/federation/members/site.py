"""The site's own work: its images, its signed updates, and the models that campaigns end with."""

import logging
import math
import shutil
import threading
import time
from pathlib import Path

from fedfire.core.errors import FedfireError
from fedfire.core.storage import exclusively
from fedfire.federation.members.bundle import Bundle
from fedfire.federation.members.participant import UpdateSigner, open_client
from fedfire.federation.members.status import Presence, privacy_of
from fedfire.federation.state import wire_pb2 as wire
from fedfire.federation.state.chain import FederationState
from fedfire.flower.client import Participant, own_update
from fedfire.privacy.accounting import Budget
from fedfire.privacy.ledger import LEDGER_FILE, PrivacyLedger
from fedfire.rounds.client import Client
from fedfire.rounds.messages import TrainRequest
from fedfire.training.runs.folder import RunConfig
from fedfire.training.runs.summary import finish
from fedfire.training.tasks import create_task
from fedfire.training.tasks.site_data import SiteData, snapshot_dataset

_CAMPAIGNS_KEPT, _SECONDS_BETWEEN_TRIES = 5, 30

log = logging.getLogger(__name__)


class Site:
    """Safe to call from any thread; the work itself is done one piece at a time.

    While there is ``error`` with its images, the site takes part without any, and so abstains.
    """

    def __init__(self, bundle: Bundle, data: SiteData, attack: str | None) -> None:
        self._bundle, self._data, self.attack = bundle, data, attack
        self._lock, self.is_ready = threading.RLock(), False
        self.error: str | None = None
        self._client: Client | None = None
        self._loaded_for: tuple[int, str | None] = (-1, None)
        self._retry_at, self._backbone = math.inf, ""
        self._last: tuple[bytes, wire.Update] | None = None

    @property
    def dataset(self) -> Path:
        return self._bundle.state_folder.absolute() / ("no-dataset" if self.error else "dataset")

    def presence(self, campaign: int) -> Presence:
        backbone = self._backbone or None
        return Presence.of(
            self._bundle, campaign, ready=self.is_ready, backbone=backbone, error=self.error
        )

    def get_ready(self, campaign: int, upgrade: str | None) -> Client:
        """Each campaign looks for new images, and extracts their features."""
        with self._lock:
            is_stale = campaign > self._loaded_for[0] or upgrade != self._loaded_for[1]
            if not self._client or is_stale or time.monotonic() > self._retry_at:
                self._client = None  # Or both sets of features would be in memory at once.
                self._client, self._loaded_for = self._load(upgrade), (campaign, upgrade)
                self.is_ready, self._backbone = True, self._client.task.fingerprint
            return self._client

    def update(self, federation: FederationState, was_there: bool) -> wire.Update:
        with self._lock:
            if not self._last or self._last[0] != federation.head:
                if not (phase := federation.phase):
                    raise FedfireError("No campaign is on.")
                client = self.get_ready(federation.control.campaign, federation.control.upgrade)
                participant = Participant(client, UpdateSigner(self._bundle, federation, was_there))
                request = TrainRequest(federation.state.round + 1, 0, federation.state.weights)
                self._last = federation.head, own_update(participant, phase, request)
            return self._last[1]

    def publish(self, federation: FederationState) -> None:
        control = federation.control
        with self._lock:
            folder = self._bundle.campaign_folder(control.campaign)
            if not control.campaign or control.is_training or folder.is_finished:
                return
            self.get_ready(control.campaign, control.upgrade)
            try:
                publish(self._bundle, federation, self.dataset)
            except FedfireError as error:
                self._do_without_images(error, control.upgrade)
                publish(self._bundle, federation, self.dataset)

    def _load(self, upgrade: str | None) -> Client:
        task = self._bundle.task(upgrade)  # Without its files, the images are not to blame.
        try:
            dataset = self._bundle.state_folder.absolute() / "dataset"
            snapshot_dataset(
                self._data, dataset, task, is_private=bool(self._bundle.privacy_ledger)
            )
            client = open_client(self._bundle, upgrade, dataset, self.attack)
            if not client.data.training:
                raise FedfireError(f"{self._data} has no image to train on; add some.")
        except (FedfireError, OSError) as error:
            return self._do_without_images(error, upgrade)
        self.error, self._retry_at = None, math.inf
        log.info("Ready with %d training images.", len(client.data.training))
        if spending := privacy_of(self._bundle)[0]:
            units = len(client.data.rows_by_unit)
            log.info("They are %d units of privacy. Spent so far: %s.", units, spending.describe())
        return client

    def _do_without_images(self, error: Exception, upgrade: str | None) -> Client:
        if self.error != str(error):
            log.warning("This site sends no updates until its images can be used: %s", error)
        self.error, self._retry_at = str(error), time.monotonic() + _SECONDS_BETWEEN_TRIES
        self._bundle.task(upgrade).write_partition(None, self.dataset)
        return open_client(self._bundle, upgrade, self.dataset, self.attack)


def set_privacy_budget(bundle: Bundle, budget: Budget) -> None:
    """Not beside a running node, which would go on as it began."""
    ledger = PrivacyLedger(bundle.path / LEDGER_FILE)
    with exclusively(bundle.state_folder, f"A node is running on {bundle.path}; stop it first."):
        # The caller's bundle would remember that there was no ledger, and train without noise.
        _, damage = privacy_of(Bundle(bundle.path))
        if not damage:  # With a damaged ledger the node still starts, and only votes.
            ledger.set_budget(budget)


def publish(bundle: Bundle, federation: FederationState, dataset: Path) -> None:
    """Write an ended campaign as a run folder, which ``predict`` and ``export`` take."""
    folder, settings = bundle.campaign_folder(federation.control.campaign), federation.settings
    task = create_task(
        settings, dataset=dataset, folder=bundle.task(federation.control.upgrade).folder
    )
    folder.describe(
        RunConfig(
            settings=settings,
            dataset=dataset,
            images=task.locate(settings.task, dataset)[1],
            backbone=task.fingerprint,
        )
    )
    task.write(folder.path)
    summary = finish(folder, task, federation.state, None, privacy_of(bundle)[0])
    log.info("The campaign has ended. Its model, %s, is in %s", summary.model_sha256, folder.path)
    for old in sorted(folder.path.parent.iterdir())[:-_CAMPAIGNS_KEPT]:
        shutil.rmtree(old)
