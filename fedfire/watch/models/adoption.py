"""Where a new model is noticed, calibrated and checked, and then adopted or refused."""

import hashlib
import logging
import math
import time
from collections.abc import Callable
from concurrent.futures import CancelledError
from pathlib import Path

from fedfire.core.errors import FedfireError
from fedfire.model.detector.detector import Detector
from fedfire.model.detector.heads_file import is_heads_file, read_heads
from fedfire.training.runs.export import detector_bytes, model_version, newest_model
from fedfire.training.runs.folder import CHARTER, RunFolder
from fedfire.watch.alarms.events import Event
from fedfire.watch.health.worker import Worker
from fedfire.watch.measure.calibration import calibrate
from fedfire.watch.measure.missed_fires import fire_images, fire_scores
from fedfire.watch.models.adoption_check import PromotionGate
from fedfire.watch.models.registry import ActiveModel, CandidateModel, ModelRegistry, RegistryIndex
from fedfire.watch.scoring.floor import Floor
from fedfire.watch.settings import Watch

_POLL_SECONDS = 1
_RETRY_SECONDS = 60
_CLOSE_SECONDS = 30

log = logging.getLogger(__name__)


class ModelUpdater:
    """The thread that follows MODEL. It changes only the registry, which the loader follows."""

    def __init__(
        self,
        model: Path,
        site: Callable[[], Watch],
        registry: ModelRegistry,
        active_model: Callable[[], ActiveModel],
        announce: Callable[[Event], None],
    ) -> None:
        self._model = model
        self._site = site
        self._registry = registry
        self._active_model = active_model
        self._announce = announce
        self._last_seen_version: object = None
        self._considered_version: object = None
        self._calibrations_tried: set[tuple[str, str]] = set()
        self._working_with: Detector | None = None
        self.worker = Worker("model updates", self._update, stuck_seconds=math.inf)

    def close(self) -> None:
        """It waits for the thread, since ONNX Runtime aborts if Python exits under it."""
        deadline = time.monotonic() + _CLOSE_SECONDS
        while not self.worker.stop(0.05) and time.monotonic() < deadline:
            detector = self._working_with
            if detector:
                detector.retire()

    def _update(self) -> float:
        try:
            self._consider_newest()
            self._calibrate_the_rest()
        except CancelledError:
            pass
        except (FedfireError, OSError) as error:
            log.warning("%s", error)
            return _RETRY_SECONDS
        finally:
            self._working_with = None
        return _POLL_SECONDS

    def _consider_newest(self) -> None:
        index = self._registry.index()
        if not self._has_new_version(index):
            return
        candidate = None
        try:
            candidate = self._open_newest(index)
            if candidate:
                self._adopt(candidate)
        except FedfireError as error:
            self._refuse(candidate.sha256 if candidate else None, str(error))

    def _has_new_version(self, index: RegistryIndex) -> bool:
        """True once for each version of MODEL, and again after an unpinning."""
        version = model_version(self._model)
        # It must be the same on two looks, or it may still be being copied.
        is_settled = version == self._last_seen_version
        self._last_seen_version = version
        if index.pinned:
            self._considered_version = None
            return False
        if not (version and is_settled and index.models) or version == self._considered_version:
            return False
        self._considered_version = version
        return True

    def _open_newest(self, index: RegistryIndex) -> CandidateModel | None:
        """None if that is the active model, or one that was rolled back."""
        active = index.models[-1]
        known = {active.sha256, *index.rolled_back}
        origin = newest_model(self._model)
        # The active model is not loaded a second time: that may take 200 MB.
        if is_heads_file(origin):
            _, info = read_heads(origin)
            if info.model_sha256 in known:
                return None
        graph = detector_bytes(origin)
        if hashlib.sha256(graph).hexdigest() == active.file_sha256:
            return None
        candidate = CandidateModel.of(graph, origin)
        return None if candidate.sha256 in known else candidate

    def _adopt(self, candidate: CandidateModel) -> None:
        """Raises, with the reason, unless the candidate passes every check."""
        log.info("Checking the model %.12s.", candidate.sha256)
        current = self._registry.active_model(self._active_model())
        new = candidate.detector
        self._working_with = new
        if new.info.synthetic and not current.detector.info.synthetic:
            raise FedfireError("It was trained on synthetic images.")
        if Floor.under(current.detector.info) and not Floor.under(new.info):
            raise FedfireError(
                "It has other backbones than the starter, so no floor would hold its scores up; "
                "take it all the same with `fedfire model pin`."
            )

        gate = PromotionGate(self._held_out(candidate), current.detector, new)
        thresholds = {name: self._calibrated(new, name) for name in self._calibrated_cameras()}
        site = self._site()
        reason = gate.require(site.check, current, ActiveModel(new, thresholds), site.cameras)
        with self._registry.changing() as index:
            if not index.pinned:
                self._registry.add(index, candidate, thresholds, reason)

    def _refuse(self, sha256: str | None, reason: str) -> None:
        """A model that cannot even be opened has no hash."""
        self._announce(Event(event="refused", model=sha256, reason=reason))
        if sha256:
            with self._registry.changing() as index:
                index.refuse(sha256, reason)

    def _held_out(self, candidate: CandidateModel) -> Path:
        held_out = self._site().check.held_out
        if held_out:
            return held_out
        if (self._model / CHARTER).exists():  # A campaign of this site's own node.
            return RunFolder(candidate.origin).config().dataset
        raise FedfireError(
            "There are no held-out frames to check it on; set held-out under [check], or take it "
            "unchecked with `fedfire model pin`."
        )

    def _calibrate_the_rest(self) -> None:
        """A pinned model became active without waiting for its thresholds."""
        active = self._active_model()
        self._working_with = active.detector
        for name in self._calibrated_cameras():
            if name in active.calibrated or (active.sha256, name) in self._calibrations_tried:
                continue
            self._calibrations_tried.add((active.sha256, name))
            threshold = self._calibrated(active.detector, name)
            with self._registry.changing() as index:
                index.set_threshold(active.sha256, name, threshold)

    def _calibrated_cameras(self) -> list[str]:
        return [name for name in self._registry.index().footage if name in self._site().cameras]

    def _calibrated(self, detector: Detector, name: str) -> float:
        """That camera's threshold for that detector."""
        site = self._site()
        footage = self._registry.index().footage[name]
        fires = footage.fires or site.check.held_out
        scores = fire_scores(detector, fire_images(fires) if fires else [])
        calibration = calibrate(
            detector,
            site.cameras[name],
            footage.paths,
            footage.false_alarms_a_day,
            scores,
            footage.most_missed,
        )
        return calibration.threshold
