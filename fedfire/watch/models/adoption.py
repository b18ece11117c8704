"""Notices new models, checks and calibrates them, and activates or refuses them."""

import hashlib
import logging
import math
import time
from collections.abc import Callable
from concurrent.futures import CancelledError
from pathlib import Path

from fedfire.core.errors import FedfireError
from fedfire.model.detector.detector import Detector
from fedfire.training.runs.export import detector_bytes, model_version, newest_model
from fedfire.training.runs.folder import CHARTER, RunFolder
from fedfire.training.runs.heads import is_heads_file, read_heads
from fedfire.watch.alarms.events import Event
from fedfire.watch.health.worker import Worker
from fedfire.watch.measure.calibration import calibrate
from fedfire.watch.measure.missed_fires import fire_images, fire_scores
from fedfire.watch.models.adoption_check import PromotionGate
from fedfire.watch.models.registry import ActiveModel, CandidateModel, ModelRegistry
from fedfire.watch.scoring.floor import Floor
from fedfire.watch.settings import Watch

_POLL_SECONDS, _RETRY_SECONDS, _CLOSE_SECONDS = 1, 60, 30

log = logging.getLogger(__name__)


class ModelUpdater:
    """Works beside the cameras, and changes only the model registry."""

    def __init__(
        self,
        model: Path,
        watch: Callable[[], Watch],
        registry: ModelRegistry,
        active_model: Callable[[], ActiveModel],
        announce: Callable[[Event], None],
    ) -> None:
        self._model, self._watch, self._registry = model, watch, registry
        self._active_model, self._announce = active_model, announce
        self._last_seen: object = None
        self._considered: object = None
        self._tried: set[tuple[str, str]] = set()
        self._working_with: Detector | None = None
        self.worker = Worker("model updates", self._update, stuck_seconds=math.inf)
        self.worker.start()

    def close(self) -> None:
        """It waits for the thread, since ONNX Runtime aborts if Python exits under it."""
        deadline = time.monotonic() + _CLOSE_SECONDS
        while not self.worker.stop(0.05) and time.monotonic() < deadline:
            if detector := self._working_with:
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
        index, version = self._registry.index(), model_version(self._model)
        # It must be the same on two looks, or it may still be being copied.
        is_settled, self._last_seen = version == self._last_seen, version
        if index.pinned:
            self._considered = None
        is_new = bool(version) and is_settled and version != self._considered
        if index.pinned or not index.models or not is_new:
            return
        self._considered, sha256 = version, None
        known, origin = {index.models[-1].sha256, *index.rolled_back}, newest_model(self._model)
        try:
            # The active model is not loaded a second time: that may take 200 MB.
            if is_heads_file(origin) and read_heads(origin)[1].model_sha256 in known:
                return
            graph = detector_bytes(origin)
            if hashlib.sha256(graph).hexdigest() == index.models[-1].file_sha256:
                return
            if (sha256 := (candidate := CandidateModel.of(graph, origin)).sha256) not in known:
                self._adopt(candidate)
        except FedfireError as error:
            self._announce(Event(event="refused", model=sha256, reason=str(error)))
            if sha256:
                with self._registry.changing() as index:
                    index.refuse(sha256, str(error))

    def _adopt(self, candidate: CandidateModel) -> None:
        log.info("Checking the model %.12s.", candidate.sha256)
        current, new = self._registry.active_model(self._active_model()), candidate.detector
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
        reason = gate.require(
            self._watch().check, current, ActiveModel(new, thresholds), self._watch().cameras
        )
        with self._registry.changing() as index:
            if not index.pinned:
                self._registry.add(index, candidate, thresholds, reason)

    def _held_out(self, candidate: CandidateModel) -> Path:
        if held_out := self._watch().check.held_out:
            return held_out
        if (self._model / CHARTER).exists():  # A campaign of this site's own node.
            return RunFolder(candidate.origin).config().dataset
        raise FedfireError(
            "There are no held-out frames to check it on; set held-out under [check], or take it "
            "unchecked with `fedfire model pin`."
        )

    def _calibrate_the_rest(self) -> None:
        """A pinned model became active without waiting for its thresholds."""
        active_model = self._active_model()
        sha256, self._working_with = active_model.detector.info.model_sha256, active_model.detector
        for name in self._calibrated_cameras():
            if name not in active_model.calibrated and (sha256, name) not in self._tried:
                self._tried.add((sha256, name))
                threshold = self._calibrated(active_model.detector, name)
                with self._registry.changing() as index:
                    index.set_threshold(sha256, name, threshold)

    def _calibrated_cameras(self) -> list[str]:
        return [name for name in self._registry.index().footage if name in self._watch().cameras]

    def _calibrated(self, detector: Detector, name: str) -> float:
        footage, camera = self._registry.index().footage[name], self._watch().cameras[name]
        fires = footage.fires or self._watch().check.held_out
        scores = fire_scores(detector, fire_images(fires) if fires else [])
        rate, most_missed = footage.false_alarms_a_day, footage.most_missed
        return calibrate(detector, camera, footage.paths, rate, scores, most_missed).threshold
