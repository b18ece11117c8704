"""One camera, from its frames to its events."""

import math
import os
from collections.abc import Iterator

from fedfire.arrays import Pixels
from fedfire.data.survey import printable
from fedfire.watch.alarm import AlarmRule, clearing_level
from fedfire.watch.events import Event, Standing
from fedfire.watch.frame_scorer import Gaze
from fedfire.watch.frames import Frame, next_due
from fedfire.watch.model_registry import Duty
from fedfire.watch.settings import Camera
from fedfire.watch.snapshots import Album, Doubts
from fedfire.watch.sources import SourceError, recorded_frames
from fedfire.watch.stream_health import Vitals
from fedfire.watch.stream_reader import Feed

_POLL_SECONDS = 0.02


class Lookout:
    """``step`` wants calling at ``due``, which is infinite once a recording has ended."""

    def __init__(
        self,
        name: str,
        camera: Camera,
        standing: Standing,
        snapshots: Album,
        doubtful: Album | None,
        now: float,
    ) -> None:
        self.name, self.camera, self.standing, self.due = printable(name), camera, standing, now
        self.frames, self.score = 0, math.nan
        self._snapshots, self._doubts = snapshots, doubtful and Doubts(doubtful, name)
        self._gaze = Gaze(camera.mask)
        self._rule = AlarmRule(
            camera.alarm_frames, camera.window_frames, camera.clear_frames, is_on=standing.alarm
        )
        self._vitals = Vitals(max(camera.dead_seconds, 2 / camera.rate), camera.frozen_seconds, now)
        self._beat = self._reconnected_at = -math.inf
        self._source = (
            recorded_frames(camera.path, camera)
            if camera.path and not camera.is_live
            else Feed(camera)
        )

    def step(self, duty: Duty, now: float) -> Iterator[Event]:
        if isinstance(self._source, Feed):
            return self._step_live(self._source, duty, now)
        return self._step_recorded(self._source, duty, now)

    def close(self) -> None:
        if isinstance(self._source, Feed):
            self._source.close()

    def _step_live(self, feed: Feed, duty: Duty, now: float) -> Iterator[Event]:
        if not (frame := feed.take()):
            self.due = now + _POLL_SECONDS
            if self._vitals.is_dead(now):
                yield from self._fail(f"no picture: {feed.trouble}")
            return
        self.due = self._beat = next_due(now, self._beat, 1 / self.camera.rate)
        self._vitals.observe(pixels := self._gaze.pixels(frame), now)
        if not self._vitals.is_frozen:
            yield from self._see(frame, pixels, duty, now)
            return
        yield from self._fail("frozen: it repeats the same picture")
        if now > self._reconnected_at + self.camera.frozen_seconds:
            self._reconnected_at = now
            feed.reconnect()

    def _step_recorded(self, frames: Iterator[Frame], duty: Duty, now: float) -> Iterator[Event]:
        try:
            frame = next(frames, None)
        except SourceError as error:
            frame = None
            yield from self._fail(f"no picture: {error}")
        self.due = now if frame else math.inf
        if frame:
            yield from self._see(
                frame, self._gaze.pixels(frame), duty, self.frames / self.camera.rate
            )

    def _see(self, frame: Frame, pixels: Pixels, duty: Duty, now: float) -> Iterator[Event]:
        threshold = duty.threshold(self.name, self.camera)
        sighting = self._gaze.look(duty.detector, pixels, frame.glimpses, threshold)
        self.frames, self.score = self.frames + 1, sighting.score
        changed, had_fault = self._rule.observe(sighting.score, threshold), self.standing.fault
        self.standing = Standing(alarm=self._rule.is_on, sees=True)
        if had_fault:
            yield Event(event="recovery", camera=self.name)
        if changed:
            snapshot = self._snapshots.save(self.name, pixels) if self._rule.is_on else None
            yield Event(
                event="alarm" if self._rule.is_on else "clear",
                camera=self.name,
                probability=sighting.score,
                threshold=threshold,
                snapshot=snapshot and printable(snapshot),
                file=frame.file and printable(os.path.normpath(frame.file)),
                seconds=round(frame.seconds, 3) if frame.file and frame.seconds else None,
                model=duty.detector.info.model_sha256,
            )
        # By the model's own threshold: what calibration has silenced is worth learning from.
        if self._doubts and sighting.score >= clearing_level(duty.detector.info.threshold):
            self._doubts.consider(sighting.scored, now)

    def _fail(self, reason: str) -> Iterator[Event]:
        is_news, self.score = not self.standing.fault, math.nan
        self.standing = Standing(alarm=self._rule.is_on, fault=reason)
        if is_news:
            yield Event(event="fault", camera=self.name, reason=reason)
