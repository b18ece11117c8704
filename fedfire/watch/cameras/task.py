"""Joins a camera's reader to its pipeline, and says when the scoring loop should turn to it."""

import logging
import math
from collections.abc import Callable
from concurrent.futures import Executor

from fedfire.watch.alarms.events import EventWithFrame, Fault, SiteState
from fedfire.watch.cameras.pipeline import CameraPipeline
from fedfire.watch.models.registry import ActiveModel
from fedfire.watch.settings import Camera
from fedfire.watch.sources.frames import next_due
from fedfire.watch.sources.reader import Arrival, StreamReader

_STUCK_RECORDING_SECONDS = 60

log = logging.getLogger(__name__)


class CameraTask:
    """A recording runs on its own time, so that it always gives the same events."""

    def __init__(
        self,
        name: str,
        camera: Camera,
        before: SiteState,
        now: float,
        verifier_pool: Executor,
        wake: Callable[[], None],
    ) -> None:
        self.name, self.camera, self.reader = name, camera, StreamReader(camera, wake)
        self.pipeline = (
            CameraPipeline(name, camera, before, now, verifier_pool)
            if camera.is_live
            else CameraPipeline(name, camera, SiteState(), 0)
        )
        self.has_ended = self.has_failed = False
        self._beat, self._scored_at = -math.inf, now
        self._reconnected_at, self._errors = now, set[type[Exception]]()

    @property
    def due(self) -> float:
        """When its next frame is to be scored; infinite while there is none."""
        since = self.reader.waiting_since
        return math.inf if since is None else max(since, self._beat, self._scored_at)

    def clock(self, now: float) -> float:
        return now if self.camera.is_live else self.pipeline.frames / self.camera.rate

    def score(self, model: ActiveModel, now: float) -> list[EventWithFrame]:
        late, arrival = max(0, now - self.due), self.reader.take()
        self._scored_at = now
        try:
            return self._score(arrival, model, now, late) if arrival else []
        except Exception as error:
            # Whatever one camera's picture sets off, the others go on being watched.
            if type(error) not in self._errors:
                self._errors.add(type(error))
                log.exception("A frame of %s could not be scored.", self.name)
            self.has_failed = not self.camera.is_live
            reason = f"error: its frames cannot be scored ({type(error).__name__})"
            return self.pipeline.fail(Fault("error", reason), self.clock(now))

    def check(self, model: ActiveModel, now: float, *, among_live: bool) -> list[EventWithFrame]:
        """What is due without a frame. ``among_live``: the watch outlasts its recordings."""
        notices = [] if self.has_ended else self.pipeline.reminders(model, self.clock(now))
        fault = self._silence(now, among_live=among_live)
        return notices + (self.pipeline.fail(fault, self.clock(now)) if fault else [])

    def _score(
        self, arrival: Arrival, model: ActiveModel, now: float, late: float
    ) -> list[EventWithFrame]:
        if not self.camera.is_live:
            return self.pipeline.observe(arrival.frame, model, self.clock(now))
        if not self.camera.follow:
            self._beat = next_due(now, self._beat, 1 / self.camera.rate)
        behind = self.reader.is_behind
        notices = self.pipeline.observe(arrival.frame, model, now, late, behind=behind)
        if self.pipeline.cause != "frozen":
            self._reconnected_at = -math.inf
        elif now > self._reconnected_at + self.camera.frozen_seconds:
            self._reconnected_at = now
            self.reader.reconnect()
        return notices

    def _silence(self, now: float, *, among_live: bool) -> Fault | None:
        has_ended = self.reader.has_ended  # Read first: its last frame comes before its end.
        if self.reader.waiting_since is not None:
            return None
        if has_ended:
            self.has_ended = True
            self.has_failed |= self.reader.has_failed
            if self.reader.has_failed:
                return self.reader.error
            return Fault("ended", "ended: the recording is over") if among_live else None
        least = 0 if self.camera.is_live else _STUCK_RECORDING_SECONDS
        is_dead = now - self._scored_at > max(self.camera.patience, least)
        return self.reader.error if is_dead else None
