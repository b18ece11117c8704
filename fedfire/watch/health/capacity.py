"""How much room a machine has left for cameras, should all their rooms be busy at once."""

import logging
import math
import statistics
import time
from collections import deque
from collections.abc import Callable, Sequence
from typing import NamedTuple

from fedfire.watch.cameras.scoring_loop import ScoringLoop
from fedfire.watch.health.status import Capacity
from fedfire.watch.health.timing import Timing, time_machine
from fedfire.watch.health.worker import Worker
from fedfire.watch.models.registry import ActiveModel

MAX_LOAD = 0.8  # Of the cores. The rest is for a fire, and for the machine's other programs.

_LOOKS_A_SECOND = 1 / 20  # What a busy room asks of the verifier.
_POLL_SECONDS = 1
_LOAD_SAMPLES = 30
_STOP_SECONDS = 30

log = logging.getLogger(__name__)


class Stream(NamedTuple):
    """A live camera's frames to score a second, and the cores that decode it while it is awake."""

    rate: float
    decoding_cores: float


def spare_cameras(streams: Sequence[Stream], timing: Timing, cores: float) -> int:
    """How many more fit, if they are like these. Negative if these are too many."""
    verifying = _LOOKS_A_SECOND * timing.look_seconds
    needs = [each.decoding_cores + each.rate * timing.frame_seconds + verifying for each in streams]
    return math.floor((MAX_LOAD * cores - sum(needs)) / statistics.fmean(needs))


class CapacityMeter:
    """The thread that times the machine once a camera is live, and then follows its load."""

    def __init__(self, loop: ScoringLoop, active_model: Callable[[], ActiveModel]) -> None:
        self._loop = loop
        self._active_model = active_model
        self._timing: Timing | None = None
        self._timed_backbone: object = None
        self._samples: deque[tuple[float, float]] = deque(maxlen=_LOAD_SAMPLES)
        self._load = 0.0
        self._spare_cameras: int | None = None
        self.worker = Worker("capacity", self._measure, stuck_seconds=math.inf)

    @property
    def capacity(self) -> Capacity:
        timing = self._timing
        return Capacity(
            cores=self._loop.cores,
            load=round(self._load, 3),
            spare_cameras=self._spare_cameras,
            look_seconds=round(timing.look_seconds, 3) if timing and timing.look_seconds else None,
            verifier_wait_seconds=round(self._loop.verifier.wait_seconds, 1),
        )

    def close(self) -> None:
        """It waits for the thread, since ONNX Runtime aborts if Python exits under it."""
        self.worker.stop(_STOP_SECONDS)

    def _measure(self) -> float:
        self._sample_load()
        tasks = [task for task in self._loop.tasks if task.camera.is_live]
        if not tasks:
            self._spare_cameras = None
            return _POLL_SECONDS

        timing = self._time_if_new(self._active_model())
        known = [task.decoding_load for task in tasks if task.decoding_load is not None]
        usual = statistics.fmean(known) if known else 0
        streams = [Stream(task.camera.rate, task.decoding_load or usual) for task in tasks]
        spare = spare_cameras(streams, timing, self._loop.cores)
        if any(task.pipeline.cause == "starved" for task in tasks):  # Other programs take a share.
            spare = min(spare, -1)

        if spare < 0 <= (self._spare_cameras or 0):
            log.warning(
                "This machine is too slow for its cameras. If all are busy, alarms are late."
            )
        self._spare_cameras = spare
        return _POLL_SECONDS

    def _time_if_new(self, model: ActiveModel) -> Timing:
        """Models with the same backbones cost the same."""
        backbone = model.detector.info.backbone
        if not self._timing or backbone != self._timed_backbone:
            self._timing = time_machine(model)
            self._timed_backbone = backbone
        return self._timing

    def _sample_load(self) -> None:
        now = time.monotonic()
        spent = time.process_time()
        if self._samples:
            then, spent_then = self._samples[0]
            self._load = (spent - spent_then) / (now - then) / self._loop.cores
        self._samples.append((now, spent))
