"""The site's own work: its images, its signed updates, and the models that campaigns end with."""

import logging
import shutil
import threading
from pathlib import Path

from fedfire.consensus import wire_pb2 as wire
from fedfire.consensus.state import FederationState
from fedfire.errors import FedfireError
from fedfire.federation.bundle import Bundle
from fedfire.federation.participant import UpdateSigner, open_client
from fedfire.flower.client import Participant, own_update
from fedfire.rounds.client import Client
from fedfire.rounds.messages import TrainRequest
from fedfire.runs.folder import RunConfig
from fedfire.runs.summary import finish
from fedfire.tasks import create_task
from fedfire.tasks.site_data import snapshot_dataset

_CAMPAIGNS_KEPT = 5

log = logging.getLogger(__name__)


class Site:
    """Safe to call from any thread; the work itself is done one piece at a time."""

    def __init__(self, bundle: Bundle, data: Path, attack: str | None) -> None:
        self._bundle, self._data, self.attack = bundle, data.absolute(), attack
        self.dataset = bundle.state_folder.absolute() / "dataset"
        self._lock, self.is_ready = threading.RLock(), False
        self._loaded: tuple[int, Client] | None = None
        self._last: tuple[bytes, wire.Update] | None = None

    def get_ready(self, campaign: int) -> Client:
        """Each campaign looks for new images, and extracts their features."""
        with self._lock:
            if not self._loaded or self._loaded[0] < campaign:
                self._loaded = None  # Or both sets of features would be in memory at once.
                snapshot_dataset(self._data, self.dataset)
                self._loaded = campaign, open_client(self._bundle, self.dataset, self.attack)
                self.is_ready = True
                log.info("Ready with %d training images.", len(self._loaded[1].data.training))
            return self._loaded[1]

    def update(self, federation: FederationState, was_there: bool) -> wire.Update:
        with self._lock:
            if not self._last or self._last[0] != federation.head:
                if not (phase := federation.phase):
                    raise FedfireError("No campaign is on.")
                client, state = self.get_ready(federation.control.campaign), federation.state
                participant = Participant(client, UpdateSigner(self._bundle, federation, was_there))
                request = TrainRequest(state.round + 1, 0, state.weights)
                self._last = federation.head, own_update(participant, phase, request)
            return self._last[1]

    def publish(self, federation: FederationState) -> None:
        campaign = federation.control.campaign
        with self._lock:
            is_due = campaign and not federation.control.is_training
            if is_due and not self._bundle.campaign_folder(campaign).is_finished:
                self.get_ready(campaign)
                publish(self._bundle, federation, self.dataset)


def publish(bundle: Bundle, federation: FederationState, dataset: Path) -> None:
    """Write an ended campaign as a run folder, which ``predict`` and ``export`` take."""
    folder, settings = bundle.campaign_folder(federation.control.campaign), bundle.charter.settings
    task = create_task(settings, dataset=dataset, folder=bundle.path)
    folder.describe(
        RunConfig(
            settings=settings,
            dataset=dataset,
            images=task.locate(settings.task, dataset)[1],
            backbone=task.fingerprint,
        )
    )
    task.write(folder.path)
    summary = finish(folder, task, federation.state, attackers=None)
    log.info("The campaign has ended. Its model, %s, is in %s", summary.model_sha256, folder.path)
    for old in sorted(folder.path.parent.iterdir())[:-_CAMPAIGNS_KEPT]:
        shutil.rmtree(old)
