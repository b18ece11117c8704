"""Where a new model is noticed, checked and repaired, and then adopted or refused."""

import logging
import math
import time
from collections.abc import Callable, Mapping
from concurrent.futures import CancelledError
from pathlib import Path

from fedfire.core.errors import FedfireError
from fedfire.data.dataset.manifest import MANIFEST_FILE
from fedfire.model.detector.detector import Detector, logit_of
from fedfire.training.runs.export import model_sha256, model_version, newest_model
from fedfire.training.runs.folder import CHARTER, RunFolder
from fedfire.watch.alarms.events import Event
from fedfire.watch.health.worker import Worker
from fedfire.watch.measure.calibration import calibrate
from fedfire.watch.measure.missed_fires import fire_images, fire_scores
from fedfire.watch.models.adoption_check import AdoptionCheck
from fedfire.watch.models.registry import ActiveModel, CandidateModel, ModelRegistry, RegistryIndex
from fedfire.watch.models.site_pictures import SitePictures
from fedfire.watch.scoring.floor import Floor
from fedfire.watch.settings import Watch

_POLL_SECONDS = 1
_RETRY_SECONDS = 60
_CLOSE_SECONDS = 30
_MAX_CALIBRATION_RISE = 0.25  # Of a logit.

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
        self._repair_considered: Detector | None = None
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
            self._repair_active()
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
        known = {index.models[-1].sha256, *index.rolled_back}
        origin = newest_model(self._model)
        if model_sha256(origin) in known:
            return None
        return CandidateModel.open(origin)

    def _adopt(self, candidate: CandidateModel) -> None:
        """Raises, with the reason, unless the candidate passes every check."""
        log.info("Checking the model %.12s.", candidate.sha256)
        active = self._registry.active_model(self._active_model())
        self._working_with = candidate.detector
        check = self._check(self._held_out(candidate))

        # On one floor, scores are comparable, and so are the cameras' calibrated thresholds.
        shares_floor = Floor.under(active.detector.info) and Floor.under(candidate.detector.info)
        thresholds = dict(active.calibrated) if shares_floor else self._thresholds(candidate)
        approval = check.approve(active, ActiveModel(candidate.detector, thresholds))
        if approval.heads:
            candidate = candidate.with_heads(approval.heads)
        if shares_floor:
            thresholds = _no_higher(self._thresholds(candidate), active.calibrated)

        with self._registry.changing() as index:
            if not index.pinned:
                self._registry.add(index, candidate, thresholds, approval.reason)

    def _repair_active(self) -> None:
        """The first model becomes active unchecked, and an upgrade may bring another starter."""
        active = self._active_model()
        index = self._registry.index()
        if index.pinned or not index.models or active.detector is self._repair_considered:
            return
        self._repair_considered = active.detector
        approval = self._check(held_out=None).repair_of(active)
        if not (approval and approval.heads):
            return
        with self._registry.changing() as index:
            kept = index.models[-1]
            if not index.pinned and kept.sha256 == active.sha256:
                repaired = CandidateModel(kept.origin, active.detector).with_heads(approval.heads)
                self._registry.add(index, repaired, kept.thresholds, approval.reason)

    def _check(self, held_out: Path | None) -> AdoptionCheck:
        site = self._site()
        examples = site.examples.folder or self._registry.folder.parent / "examples"
        return AdoptionCheck(site.check, site.cameras, SitePictures(held_out, examples))

    def _refuse(self, sha256: str | None, reason: str) -> None:
        """A model that cannot even be opened has no hash."""
        self._announce(Event(event="refused", model=sha256, reason=reason))
        if sha256:
            with self._registry.changing() as index:
                index.refuse(sha256, reason)

    def _held_out(self, candidate: CandidateModel) -> Path | None:
        held_out = self._site().check.held_out
        if held_out or not (self._model / CHARTER).exists() or not candidate.origin.is_dir():
            return held_out
        dataset = RunFolder(candidate.origin).config().dataset  # Of this site's own node.
        return dataset if (dataset / MANIFEST_FILE).exists() else None

    def _thresholds(self, candidate: CandidateModel) -> dict[str, float]:
        self._working_with = candidate.detector
        names = self._calibrated_cameras()
        return {name: self._calibrated(candidate.detector, name) for name in names}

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


def _no_higher(new: Mapping[str, float], active: Mapping[str, float]) -> dict[str, float]:
    """Or a model could get under the floor, by scoring a camera's ordinary footage high."""
    for name in new.keys() & active.keys():
        if logit_of(new[name]) > logit_of(active[name]) + _MAX_CALIBRATION_RISE:
            raise FedfireError(f"It raises more false alarms in the calibration footage of {name}.")
    return {name: min(threshold, active.get(name, 1)) for name, threshold in new.items()}
