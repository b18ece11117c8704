"""Notices new models, checks and calibrates them, and activates or refuses them."""

import logging
import threading
from collections.abc import Callable
from concurrent.futures import CancelledError
from pathlib import Path

from fedfire.errors import FedfireError
from fedfire.runs.export import model_version, newest_model
from fedfire.runs.folder import RunFolder
from fedfire.vision.detector import Detector
from fedfire.watch.calibration import calibrate
from fedfire.watch.events import Event
from fedfire.watch.model_registry import ActiveModel, CandidateModel, ModelRegistry
from fedfire.watch.promotion_gate import PromotionGate
from fedfire.watch.settings import Watch

_POLL_SECONDS = 1

log = logging.getLogger(__name__)


class ModelUpdater:
    """Works beside the cameras, and changes only the model registry."""

    def __init__(
        self,
        model: Path,
        watch: Watch,
        registry: ModelRegistry,
        active_model: Callable[[], ActiveModel],
        announce: Callable[[Event], None],
    ) -> None:
        self._model, self._watch, self._registry = model, watch, registry
        self._active_model, self._announce = active_model, announce
        self._last_seen: object = None
        self._considered: object = None
        self._tried: set[tuple[str, str]] = set()
        self._stopped, self._working_with = threading.Event(), active_model().detector
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def close(self) -> None:
        """It waits for the thread, since ONNX Runtime aborts if Python exits under it."""
        self._stopped.set()
        while self._thread.is_alive():
            self._working_with.retire()
            self._thread.join(0.05)

    def _run(self) -> None:
        while not self._stopped.wait(_POLL_SECONDS):
            try:
                self._consider_newest()
                self._calibrate_the_rest()
            except CancelledError:
                return
            except (FedfireError, OSError) as error:
                log.warning("%s", error)
                self._stopped.wait(60)

    def _consider_newest(self) -> None:
        index, version = self._registry.index(), model_version(self._model)
        # It must be the same on two looks, or it may still be being copied.
        is_settled, self._last_seen = version == self._last_seen, version
        if index.pinned:
            self._considered = None
        if index.pinned or not version or not is_settled or version == self._considered:
            return
        self._considered, sha256 = version, None
        try:
            candidate = CandidateModel.open(newest_model(self._model))
            if (sha256 := candidate.sha256) not in {
                index.models[-1].sha256,
                *index.rolled_back,
            }:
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
        gate = PromotionGate(self._held_out(candidate), current.detector, new)
        thresholds = {name: self._calibrated(new, name) for name in self._calibrated_cameras()}
        gate.require(self._watch.check, current, ActiveModel(new, thresholds), self._watch.cameras)
        with self._registry.changing() as index:
            if not index.pinned:
                self._registry.add(index, candidate, thresholds)

    def _held_out(self, candidate: CandidateModel) -> Path:
        if self._watch.check.held_out:
            return self._watch.check.held_out
        if candidate.origin != self._model.absolute():  # A campaign of this site's own node.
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
        return [name for name in self._registry.index().footage if name in self._watch.cameras]

    def _calibrated(self, detector: Detector, name: str) -> float:
        footage, camera = self._registry.index().footage[name], self._watch.cameras[name]
        return calibrate(detector, camera, footage.paths, footage.false_alarms_a_day).threshold
