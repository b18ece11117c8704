"""One camera, from its frames to its events. It has no clock, and does no input or output."""

import math
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Executor

from fedfire.core.arrays import Pixels
from fedfire.data.media.box import Box
from fedfire.watch.alarms.alarm import clearing_level
from fedfire.watch.alarms.events import (
    ALARM_KINDS,
    CameraState,
    Cause,
    Event,
    EventWithFrame,
    Fault,
    SiteState,
)
from fedfire.watch.alarms.fault_damper import FaultDamper
from fedfire.watch.alarms.raise_and_clear import HazardAlarm, Observation
from fedfire.watch.cameras.picture_quality import QualityMeter
from fedfire.watch.cameras.stream_health import FreezeDetector, StreamHealth
from fedfire.watch.models.registry import ActiveModel
from fedfire.watch.scoring.corrections import FalseAlarm
from fedfire.watch.scoring.frame_scorer import FrameScorer
from fedfire.watch.settings import Camera
from fedfire.watch.sources.frames import Frame


class CameraPipeline:
    """``before`` has what was announced about this camera before a restart.

    After a frame, ``pixels`` is its picture, ``box`` where it shows flames, and ``doubtful`` the
    picture in it that is worth learning from, if any. Its owner keeps ``false_alarms`` current.
    """

    def __init__(
        self,
        name: str,
        camera: Camera,
        before: SiteState,
        now: float,
        verifier_pool: Executor | None = None,
    ) -> None:
        self.name, self.camera = name, camera
        self.frames, self.fire_score, self.smoke_score = 0, math.nan, math.nan
        self.verifier_error: str | None = None
        self.pixels: Pixels | None = None
        self.box: Box | None = None
        self.doubtful: Pixels | None = None
        self.false_alarms: Sequence[FalseAlarm] = ()
        self._scorer, self._quality = (
            FrameScorer(camera.mask, verifier_pool),
            QualityMeter(camera.mask),
        )
        self._freeze = FreezeDetector(camera.frozen_seconds if camera.is_live else 0, now)
        self._health = StreamHealth(camera.patience)
        stored = before.cameras.get(name, CameraState())
        self._damper, self._looks_for_smoke = FaultDamper(stored.fault), stored.smoke is not None
        last = {event.hazard: event for event in before.alarms if event.camera == name}
        self._fire, self._smoke = (
            HazardAlarm(
                hazard,
                name,
                camera,
                last.get(hazard, Event(event=kind, camera=name)) if is_on else None,
                now,
            )
            for (hazard, kind), is_on in zip(
                ALARM_KINDS.items(), (stored.alarm, stored.smoke), strict=True
            )
        )

    @property
    def state(self) -> CameraState:
        return CameraState(
            alarm=bool(self._fire.last),
            smoke=bool(self._smoke.last) if self._looks_for_smoke else None,
            fault=self._damper.announced,
            sees=self._health.sees,
        )

    @property
    def cause(self) -> Cause | None:
        """Why it is blind at present."""
        return self._health.fault.cause if self._health.fault else None

    @property
    def alarms(self) -> list[Event]:
        """The last announcement of each alarm that is on."""
        return [alarm.last for alarm in (self._fire, self._smoke) if alarm.last]

    @property
    def ordinary(self) -> Pixels | None:
        """The last frame with its mask, if it is a sound picture in which nothing seems to burn."""
        is_sound = self.cause in (None, "dark") and not math.isnan(self.fire_score)
        if self.pixels is None or self.box or self.alarms or not is_sound:
            return None
        return self._scorer.masked(self.pixels)

    def observe(
        self, frame: Frame, model: ActiveModel, now: float, late: float = 0, *, behind: bool = False
    ) -> list[EventWithFrame]:
        """The frame waited ``late`` seconds to be scored. Its decoder may be ``behind`` as well."""
        self.pixels = pixels = self._scorer.pixels(frame)
        quality, notices, self.doubtful = self._quality.measure(pixels), [], None
        defect: Cause | None = "corrupt" if frame.picture.is_corrupt else quality.defect
        if defect == "dark" and not self.camera.dark_is_fault:
            defect = None
        if self._freeze.is_frozen(pixels, now) and not defect:
            defect = "frozen"
        else:
            notices = self._score(frame, pixels, model, now, quality.is_blank, may_clear=not defect)
            if defect == "dark" and self.fire_score >= model.threshold(self.name, self.camera):
                defect = None  # A flame in an unlit room.
        self._health.observe(defect or ("starved" if behind else None), now, late)
        return [*self._health_notices(now, notices), *notices]

    def fail(self, fault: Fault, now: float) -> list[EventWithFrame]:
        """For a fault that no frame shows."""
        self._health.fail(fault)
        self.fire_score = self.smoke_score = math.nan
        self.verifier_error = None
        return self._health_notices(now, [])

    def forget_frames(self) -> None:
        self._fire.forget_frame()
        self._smoke.forget_frame()

    def reminders(self, model: ActiveModel, now: float) -> list[EventWithFrame]:
        """What is due whether or not frames come."""
        self._looks_for_smoke = model.smoke_threshold(self.camera) is not None
        notices = [*self._fire.reminders(now), *self._smoke.reminders(now)]
        if self._smoke.last and not self._looks_for_smoke:  # Nothing else would ever end it.
            notices += self._smoke.clear(None)
        return notices

    def _score(
        self,
        frame: Frame,
        pixels: Pixels,
        model: ActiveModel,
        now: float,
        is_blank: bool,
        *,
        may_clear: bool,
    ) -> list[EventWithFrame]:
        info, box = model.detector.info, None
        threshold = model.threshold(self.name, self.camera)
        fire, smoke = 0.0, 0.0  # A model's opinion of a blank picture is arbitrary.
        if not is_blank:
            result = self._scorer.score(model.detector, frame, pixels, threshold, self.false_alarms)
            fire, smoke, box = result.fire, result.smoke or 0, result.box
            self.verifier_error = result.fault
            # By the model's own threshold: what calibration has silenced is worth learning from.
            if fire >= clearing_level(info.threshold):
                self.doubtful = result.scored
        self.frames, self.fire_score, self.smoke_score = self.frames + 1, fire, math.nan
        self.box = box = box if fire >= threshold else None
        seen = Observation(fire, threshold, box, frame, pixels, info.model_sha256)
        notices = self._fire.observe(seen, now, may_clear=may_clear)
        if smoke_threshold := model.smoke_threshold(self.camera):
            seen = Observation(smoke, smoke_threshold, None, frame, pixels, info.model_sha256)
            notices += self._smoke.observe(seen, now, may_clear=may_clear)
            self.smoke_score, self._looks_for_smoke = smoke, True
        return notices

    def _health_notices(self, now: float, others: Sequence[EventWithFrame]) -> list[EventWithFrame]:
        if fault := self._health.fault:
            if self._damper.fail(fault.cause, fault.reason, now):
                event = Event(event="fault", camera=self.name, **fault._asdict())
                return [EventWithFrame(event)]
        # Nobody should doubt an alarm because a recovery is being held back.
        elif self._health.sees and self._damper.work(now, at_once=bool(others)):
            return [EventWithFrame(Event(event="recovery", camera=self.name))]
        return []


def replay(
    frames: Iterable[Frame],
    camera: Camera,
    model: ActiveModel,
    false_alarms: Sequence[FalseAlarm] = (),
) -> Iterator[tuple[Frame, list[Event]]]:
    """Each frame of a recording, with the events that a watch gives for it."""
    pipeline = CameraPipeline("", camera, SiteState(), 0)
    pipeline.false_alarms = false_alarms
    for number, frame in enumerate(frames):
        yield frame, [own.event for own in pipeline.observe(frame, model, number / camera.rate)]
