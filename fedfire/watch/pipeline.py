"""One camera, from its frames to its events."""

import math
import os
from collections.abc import Iterator

from fedfire.arrays import Pixels
from fedfire.data.survey import printable
from fedfire.watch.alarm import AlarmRule, clearing_level
from fedfire.watch.events import CameraState, Event
from fedfire.watch.frame_scorer import FrameScorer
from fedfire.watch.frames import Frame, next_due
from fedfire.watch.model_registry import ActiveModel
from fedfire.watch.settings import Camera
from fedfire.watch.snapshots import DoubtfulFrames, SnapshotStore
from fedfire.watch.sources import SourceError, recorded_frames
from fedfire.watch.stream_health import StreamHealth
from fedfire.watch.stream_reader import StreamReader

_POLL_SECONDS = 0.02


class CameraPipeline:
    """``step`` wants calling at ``due``, which is infinite once a recording has ended."""

    def __init__(
        self,
        name: str,
        camera: Camera,
        camera_state: CameraState,
        snapshots: SnapshotStore,
        doubtful: SnapshotStore | None,
        now: float,
    ) -> None:
        self.name, self.camera, self.camera_state, self.due = (
            printable(name),
            camera,
            camera_state,
            now,
        )
        self.frames, self.score = 0, math.nan
        self._snapshots, self._doubts = snapshots, doubtful and DoubtfulFrames(doubtful, name)
        self._scorer = FrameScorer(camera.mask)
        self._rule = AlarmRule(
            camera.alarm_frames, camera.window_frames, camera.clear_frames, is_on=camera_state.alarm
        )
        self._health = StreamHealth(
            max(camera.dead_seconds, 2 / camera.rate), camera.frozen_seconds, now
        )
        self._beat = self._reconnected_at = -math.inf
        self._source = (
            recorded_frames(camera.path, camera)
            if camera.path and not camera.is_live
            else StreamReader(camera)
        )

    def step(self, active_model: ActiveModel, now: float) -> Iterator[Event]:
        if isinstance(self._source, StreamReader):
            return self._step_live(self._source, active_model, now)
        return self._step_recorded(self._source, active_model, now)

    def close(self) -> None:
        if isinstance(self._source, StreamReader):
            self._source.close()

    def _step_live(
        self, reader: StreamReader, active_model: ActiveModel, now: float
    ) -> Iterator[Event]:
        if not (frame := reader.take()):
            self.due = now + _POLL_SECONDS
            if self._health.is_dead(now):
                yield from self._fail(f"no picture: {reader.trouble}")
            return
        self.due = self._beat = next_due(now, self._beat, 1 / self.camera.rate)
        self._health.observe(pixels := self._scorer.pixels(frame), now)
        if not self._health.is_frozen:
            yield from self._see(frame, pixels, active_model, now)
            return
        yield from self._fail("frozen: it repeats the same picture")
        if now > self._reconnected_at + self.camera.frozen_seconds:
            self._reconnected_at = now
            reader.reconnect()

    def _step_recorded(
        self, frames: Iterator[Frame], active_model: ActiveModel, now: float
    ) -> Iterator[Event]:
        try:
            frame = next(frames, None)
        except SourceError as error:
            frame = None
            yield from self._fail(f"no picture: {error}")
        self.due = now if frame else math.inf
        if frame:
            yield from self._see(
                frame, self._scorer.pixels(frame), active_model, self.frames / self.camera.rate
            )

    def _see(
        self, frame: Frame, pixels: Pixels, active_model: ActiveModel, now: float
    ) -> Iterator[Event]:
        threshold = active_model.threshold(self.name, self.camera)
        result = self._scorer.score(active_model.detector, frame, pixels, threshold)
        self.frames, self.score = self.frames + 1, result.fire
        changed, had_fault = self._rule.observe(result.fire, threshold), self.camera_state.fault
        self.camera_state = CameraState(alarm=self._rule.is_on, sees=True)
        if had_fault:
            yield Event(event="recovery", camera=self.name)
        if changed:
            snapshot = self._snapshots.save(self.name, pixels) if self._rule.is_on else None
            yield Event(
                event="alarm" if self._rule.is_on else "clear",
                camera=self.name,
                probability=result.fire,
                threshold=threshold,
                snapshot=snapshot and printable(snapshot),
                file=frame.file and printable(os.path.normpath(frame.file)),
                seconds=round(frame.seconds, 3) if frame.file and frame.seconds else None,
                model=active_model.detector.info.model_sha256,
            )
        # By the model's own threshold: what calibration has silenced is worth learning from.
        if self._doubts and result.fire >= clearing_level(active_model.detector.info.threshold):
            self._doubts.consider(result.scored, now)

    def _fail(self, reason: str) -> Iterator[Event]:
        is_news, self.score = not self.camera_state.fault, math.nan
        self.camera_state = CameraState(alarm=self._rule.is_on, fault=reason)
        if is_news:
            yield Event(event="fault", camera=self.name, reason=reason)
