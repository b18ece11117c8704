"""The one thread that scores every camera. It waits for frames, and for nothing else."""

import math
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

from fedfire.core.formatting import printable
from fedfire.watch.alarms.events import CameraState, EventWithFrame, SiteState
from fedfire.watch.cameras.pipeline import CameraPipeline
from fedfire.watch.cameras.task import CameraTask
from fedfire.watch.models.registry import ActiveModel
from fedfire.watch.observer import Observer, SeenFrame
from fedfire.watch.outputs.dispatcher import Dispatcher
from fedfire.watch.pictures.ordinary_frames import OrdinaryFrames
from fedfire.watch.pictures.snapshots import DoubtfulFrames
from fedfire.watch.scoring.false_alarms import FalseAlarmMemory
from fedfire.watch.settings import Camera

_CHECK_SECONDS, _STALL_SECONDS = 0.2, 15


class ScoringLoop:
    """Other threads may read ``tasks``, and set the other public attributes."""

    def __init__(
        self,
        cameras: Mapping[str, Camera],
        active_model: Callable[[], ActiveModel],
        dispatcher: Dispatcher,
        false_alarms: FalseAlarmMemory,
    ) -> None:
        self.cameras = self._applied = cameras
        self.doubtful: DoubtfulFrames | None = None
        self.ordinary: OrdinaryFrames | None = None
        self.observer, self._false_alarms = Observer(), false_alarms
        self._active_model, self._dispatcher = active_model, dispatcher
        self._wake, self._verifier_pool = threading.Event(), ThreadPoolExecutor(1, "verifier")
        self._awake_at = time.monotonic()
        self.tasks: Sequence[CameraTask] = [
            self._start(name, camera, dispatcher.before) for name, camera in cameras.items()
        ]
        self.states = {task.name: task.pipeline.state for task in self.tasks}

    @property
    def is_stalled(self) -> bool:
        return time.monotonic() - self._awake_at > _STALL_SECONDS

    def run(self, stopped: threading.Event, heartbeat: Callable[[], None]) -> None:
        """Until it is stopped, or all its sources are recordings and have ended."""
        checked_at = -math.inf
        while not stopped.is_set() and not all(task.has_ended for task in self.tasks):
            self._wake.clear()
            self._awake_at = now = time.monotonic()
            if now >= checked_at + _CHECK_SECONDS:
                checked_at = now
                self._follow_cameras()
                for task in self.tasks:
                    self._check(task, [], now)
                heartbeat()
            # A recording is always due, and gets only the time that live cameras leave.
            task = min(self.tasks, key=lambda t: (t.due > now, not t.camera.is_live, t.due))
            if task.due <= now:
                self._score(task, now)
            else:
                self._wake.wait(
                    min(checked_at + _CHECK_SECONDS, *(t.due for t in self.tasks)) - now
                )

    def close(self) -> None:
        for task in self.tasks:
            task.reader.close()
        self._verifier_pool.shutdown(cancel_futures=True)
        deadline = time.monotonic() + 1
        for task in self.tasks:
            task.reader.join(max(0, deadline - time.monotonic()))

    def _score(self, task: CameraTask, now: float) -> None:
        before, model = task.pipeline.pixels, self._active_model()
        task.pipeline.false_alarms = self._false_alarms.of(task.name, model.detector)
        notices = task.score(model, now)
        if (doubtful := self.doubtful) and task.pipeline.doubtful is not None:
            doubtful.consider(task.name, task.pipeline.doubtful, task.clock(now))
        self._check(task, notices, now)
        if (own := task.pipeline).pixels is not None and own.pixels is not before:
            scores = (own.fire_score, own.smoke_score)
            self.observer.frame(SeenFrame(own.name, time.time(), own.pixels, *scores, own.box))
            if (ordinary := self.ordinary) and own.camera.is_live:
                _sample(ordinary, own, now)

    def _check(self, task: CameraTask, notices: Sequence[EventWithFrame], now: float) -> None:
        among_live = any(own.camera.is_live for own in self.tasks)
        notices = [*notices, *task.check(self._active_model(), now, among_live=among_live)]
        if (state := task.pipeline.state) != self.states.get(task.name) or notices:
            self.states = {**self.states, task.name: state}
            self._dispatcher.publish(notices, {task.name: state})

    def _follow_cameras(self) -> None:
        """Unchanged cameras are not touched. A changed one keeps its alarm and its fault."""
        if (cameras := self.cameras) is self._applied:
            return
        old, tasks = {task.name: task for task in self.tasks}, []
        alarms = [event for task in self.tasks for event in task.pipeline.alarms]
        before = SiteState(cameras=self.states, alarms=alarms)
        for name, camera in cameras.items():
            task = old.get(printable(name))
            tasks.append(
                task if task and task.camera == camera else self._start(name, camera, before)
            )
        for task in set(self.tasks) - set(tasks):
            task.reader.close()
        self.tasks, self._applied = tasks, cameras
        self.states = {task.name: task.pipeline.state for task in tasks}
        removed: dict[str, CameraState | None] = dict.fromkeys(old)
        self._dispatcher.publish([], {**removed, **self.states})

    def _start(self, name: str, camera: Camera, before: SiteState) -> CameraTask:
        now = time.monotonic()
        return CameraTask(printable(name), camera, before, now, self._verifier_pool, self._wake.set)


def _sample(ordinary: OrdinaryFrames, pipeline: CameraPipeline, now: float) -> None:
    if pipeline.alarms:
        ordinary.distrust(pipeline.name, now)
    elif ordinary.is_due(pipeline.name, now) and (pixels := pipeline.ordinary) is not None:
        ordinary.offer(pipeline.name, pixels, now, datetime.now(UTC))
