"""One camera, from its frames to its events. It has no clock, and does no input or output.

Frames need not keep coming: a camera may upload a single picture, or burn. So a frame's score
counts as soon as the verifier has answered, and the last frame before a pause is scored again in
place of those that did not come.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from av.video.reformatter import VideoReformatter

from fedfire.core.arrays import Pixels
from fedfire.data.media.box import Box
from fedfire.watch.alarms.events import (
    ALARM_KINDS,
    CameraState,
    Cause,
    Event,
    EventWithFrame,
    Extent,
    Fault,
    Hazard,
    SiteState,
)
from fedfire.watch.alarms.fault_damper import FaultDamper
from fedfire.watch.alarms.observation import Observation
from fedfire.watch.alarms.raise_and_clear import HazardAlarm, clearing_level
from fedfire.watch.cameras.mask import Mask
from fedfire.watch.cameras.picture_check import PictureCheck
from fedfire.watch.cameras.picture_quality import QualityMeter
from fedfire.watch.cameras.stream_health import REASONS, StreamHealth
from fedfire.watch.cameras.view import View
from fedfire.watch.models.registry import ActiveModel
from fedfire.watch.scoring.corrections import FalseAlarm
from fedfire.watch.scoring.frame_scorer import FrameScorer
from fedfire.watch.scoring.scorer import RESCORE_SECONDS, FrameScore, Scorer, ScoreRequest
from fedfire.watch.settings import Camera
from fedfire.watch.sources.frames import Frame

_MIN_PAUSE_SECONDS = 2  # A shorter gap between frames is only a hiccup of the network.
_SPARE_RESCORES = 3  # Beyond those that an alarm needs, for the verifier to get round to the flame.


@dataclass(frozen=True)
class ScoredFrame:
    """A frame without its mask, and what was made of it. A score that it did not get is NaN.

    ``box`` is where it shows flames, and ``doubtful`` a picture in it that is worth learning from.
    ``verified`` is the picture that gave a high score for flames, which may be an earlier frame's.
    It ``is_ordinary`` if it is a sound picture in which nothing seems to burn.
    """

    pixels: Pixels
    fire: float = math.nan
    smoke: float = math.nan
    box: Box | None = None
    doubtful: Pixels | None = None
    verified: Pixels | None = None
    verifier_error: str | None = None
    is_ordinary: bool = False
    is_rescored: bool = False


@dataclass(frozen=True)
class FrameResult:
    """The outcome of one step of a pipeline: the camera's state after it, and what to announce.

    ``scored`` has the frames whose scores were counted in it. On a recording that is always the
    frame just given. A live frame may wait for the verifier, and is then part of a later result.
    """

    state: CameraState
    notices: tuple[EventWithFrame, ...] = ()
    scored: tuple[ScoredFrame, ...] = ()

    @property
    def events(self) -> list[Event]:
        return [notice.event for notice in self.notices]


@dataclass(frozen=True)
class _Vote:
    """A frame's score on its way to the alarms, and how many frames it is worth for a clear."""

    request: ScoreRequest
    model: ActiveModel
    score: FrameScore
    clearing_frames: float
    taken_at: float


@dataclass
class _LastFrame:
    """The camera's newest frame, which may still wait for the verifier, or be scored again."""

    vote: _Vote
    rescores_left: int
    rescore_at: float


class CameraPipeline:
    """One camera's way from frames to events: picture quality, scores, alarms and faults.

    ``before`` has what was announced about it before a restart, and ``views`` what it showed.
    """

    def __init__(
        self,
        name: str,
        camera: Camera,
        scorer: Scorer,
        before: SiteState,
        now: float,
        views: Sequence[View] = (),
    ) -> None:
        self.name = name
        self.camera = camera
        self.mask = Mask(camera.mask)
        self.frames = 0  # Scored so far.
        self._scorer = scorer
        self._converter = VideoReformatter()
        self._pause_seconds = max(_MIN_PAUSE_SECONDS, 2 / camera.rate)
        self._last: _LastFrame | None = None
        self._sound_frame_at = math.inf  # The last frame's time, unless that had a defect.
        self._has_counted_single_verdict = False

        stored = before.cameras.get(name, CameraState())
        self._quality = QualityMeter(self.mask)
        was_lost = stored.fault == REASONS["view"]
        self.check = PictureCheck(camera, self.mask, views, now, was_lost=was_lost)
        self.view = self.check.view
        self._health = StreamHealth(camera.patience)
        self._damper = FaultDamper(stored.fault)
        self._fire = _restored_alarm("fire", name, camera, before, now)
        self._smoke = _restored_alarm("smoke", name, camera, before, now)
        self._looks_for_smoke = stored.smoke is not None

    @property
    def state(self) -> CameraState:
        extents: dict[Hazard, Extent | None] = {
            "fire": self._fire.extent,
            "smoke": self._smoke.extent,
        }
        return CameraState(
            alarm=bool(self._fire.last),
            smoke=bool(self._smoke.last) if self._looks_for_smoke else None,
            fault=self._damper.announced,
            extents={hazard: extent for hazard, extent in extents.items() if extent},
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
    def is_suspect(self) -> bool:
        """Whether its last score was near a threshold, and no alarm for that is on yet."""
        last = self._last
        if not last:
            return False
        is_near_fire, is_near_smoke = self._are_near(last.vote)
        return (is_near_fire and not self._fire.last) or (is_near_smoke and not self._smoke.last)

    @property
    def is_calm(self) -> bool:
        """Whether nothing is going on that would need every frame, for as long as none changes."""
        is_sound = self._sound_frame_at < math.inf and self._health.sees
        last = self._last
        if last and (last.vote.score.is_lively or last.vote.score.is_provisional):
            return False
        return is_sound and not (self.alarms or self.is_suspect)

    @property
    def awaits_verifier(self) -> bool:
        """Whether the last frame's score is still to be counted, by ``collect`` or ``observe``."""
        last = self._last
        return last is not None and last.vote.score.is_provisional

    @property
    def rescore_at(self) -> float:
        """When ``rescore`` is due, unless a frame comes first. Infinite if it never is."""
        last = self._last
        if not last or not last.rescores_left or self.awaits_verifier:
            return math.inf
        return last.rescore_at

    def observe(
        self,
        frame: Frame,
        model: ActiveModel,
        now: float,
        false_alarms: Sequence[FalseAlarm] = (),
        *,
        late: float = 0,
        pace: Cause | None = None,
    ) -> FrameResult:
        """Scores a new frame, which has waited ``late`` seconds.

        ``pace`` is what is wrong with the pace at which frames come, if anything.
        """
        pixels = frame.pixels(self._converter)
        quality = self._quality.measure(pixels)
        for alarm in (self._fire, self._smoke):
            alarm.note_frame(pixels, quality.defect, now)

        # A blank frame asks the verifier nothing, so its answer on the last one is still to come.
        votes = self._take_waiting_vote(accept_provisional=not quality.is_blank)
        if not (quality.is_blank and self.awaits_verifier):
            self._last = None
        elif self._last:
            self._last.rescores_left = 0

        threshold = model.threshold(self.name, self.camera)
        request = ScoreRequest(
            frame, pixels, model.detector, threshold, false_alarms, self._live_time(frame, now)
        )
        if quality.is_blank:  # A model's opinion of a blank picture is arbitrary.
            score = FrameScore(fire=0, smoke=0, box=None, picture=pixels)
        else:
            score = self._scorer.score(request)
        self.frames += 1

        is_high = _is_high(score, threshold, model.smoke_threshold(self.camera))
        defect = self.check.defect(
            pixels,
            quality,
            now,
            is_corrupt=frame.picture.is_corrupt,
            is_high=is_high,
            has_alarm=bool(self.alarms),
        )
        is_usable = not defect and not self.view.is_in_doubt
        vote = _Vote(request, model, score, self._clearing_frames(is_usable, now), now)
        if not quality.is_blank:
            rescores = self.camera.alarm_frames + _SPARE_RESCORES
            self._last = _LastFrame(vote, rescores, now + self._pause_seconds)
        if not score.is_provisional:
            votes.append(vote)

        if defect == "dark" and score.fire >= threshold:
            defect = None  # A flame in an unlit room.
        self._health.observe(defect or pace, now, late)
        return self._count(votes, now)

    def collect(self, now: float) -> FrameResult | None:
        """Counts the last frame, if the verifier's answer has come meanwhile."""
        votes = self._take_waiting_vote(accept_provisional=False)
        return self._count(votes, now) if votes else None

    def rescore(
        self, model: ActiveModel, now: float, false_alarms: Sequence[FalseAlarm] = ()
    ) -> FrameResult:
        """Lets the last frame stand in for one that did not come. That never clears an alarm."""
        last = self._last
        if not last:
            return FrameResult(self.state)
        earlier = last.vote.request
        request = replace(
            earlier,
            detector=model.detector,
            threshold=model.threshold(self.name, self.camera),
            false_alarms=false_alarms,
            live_time=self._live_time(earlier.frame, now),
            rescores=earlier.rescores + 1,
        )
        score = self._scorer.score(request)
        last.vote = _Vote(request, model, score, clearing_frames=0, taken_at=last.vote.taken_at)
        last.rescore_at = now + RESCORE_SECONDS
        if not score.verifier_error:  # Or an answer that comes late would find nobody waiting.
            last.rescores_left -= 1
        return self._count([] if score.is_provisional else [last.vote], now)

    def finish(
        self, model: ActiveModel, now: float, false_alarms: Sequence[FalseAlarm] = ()
    ) -> FrameResult:
        """Ends a recording. One with too few frames for any alarm is judged by its last."""
        notices: list[EventWithFrame] = []
        scored: list[ScoredFrame] = []
        last = self._last
        if last and self.frames < self.camera.alarm_frames:
            for _ in range(last.rescores_left):
                result = self.rescore(model, now, false_alarms)
                notices += result.notices
                scored += result.scored
        self._last = None
        return FrameResult(self.state, tuple(notices), tuple(scored))

    def fail(self, fault: Fault, now: float) -> FrameResult:
        """For a fault that no frame shows."""
        if fault.cause == "error":
            self._last = None  # It would only fail again.
        self._health.fail(fault)
        return self._count([], now)

    def reminders(self, model: ActiveModel, now: float) -> FrameResult:
        """What is due whether or not frames come."""
        self._looks_for_smoke = model.smoke_threshold(self.camera) is not None
        notices = [*self._fire.reminders(now), *self._smoke.reminders(now)]
        if self._smoke.last and not self._looks_for_smoke:  # Nothing else would ever end it.
            notices += self._smoke.clear(None)
        return FrameResult(self.state, tuple(notices))

    def forget_frames(self) -> None:
        """Drops each frame that a later event could show. Any thread may call this."""
        self._last = None
        self._fire.forget_frame()
        self._smoke.forget_frame()

    def _are_near(self, vote: _Vote) -> tuple[bool, bool]:
        """Whether its scores for flames and for smoke are too high to count as quiet."""
        smoke_threshold = vote.model.smoke_threshold(self.camera)
        smoke_level = clearing_level(smoke_threshold) if smoke_threshold else math.inf
        fire_level = clearing_level(vote.request.threshold)
        return vote.score.fire >= fire_level, (vote.score.smoke or 0) >= smoke_level

    def _live_time(self, frame: Frame, now: float) -> float | None:
        """None for a recording, and for an uploaded video: those run on their own time."""
        is_from_video_file = frame.file is not None and frame.seconds is not None
        return now if self.camera.is_live and not is_from_video_file else None

    def _clearing_frames(self, is_usable: bool, now: float) -> float:
        """Two sound pictures vouch for the pause between them. A poor one vouches for nothing."""
        gap_seconds = now - self._sound_frame_at
        self._sound_frame_at = now if is_usable else math.inf
        if not is_usable:
            return 0
        if gap_seconds >= self._pause_seconds:
            return gap_seconds * self.camera.rate
        return 1

    def _take_waiting_vote(self, *, accept_provisional: bool) -> list[_Vote]:
        """The vote that waits for the verifier, if there is one and it can be counted now."""
        last = self._last
        if not last or not last.vote.score.is_provisional:
            return []
        score = self._scorer.collect()
        if score:
            last.vote = replace(last.vote, score=score)
            return [last.vote]
        # An alarm that cleared only because the verifier is behind would be raised again.
        return [replace(last.vote, clearing_frames=0)] if accept_provisional else []

    def _count(self, votes: Sequence[_Vote], now: float) -> FrameResult:
        alarm_notices: list[EventWithFrame] = []
        scored = []
        for vote in votes:
            if not self._repeats_one_verdict(vote):
                alarm_notices += self._tell_alarms(vote, now)
            scored.append(self._scored_frame(vote))
        for alarm in (self._fire, self._smoke):
            alarm_notices += alarm.check_blindness(now, is_dead=self.cause == "dead")
        health_notices = self._health_notices(now, has_alarm_news=bool(alarm_notices))
        return FrameResult(self.state, (*health_notices, *alarm_notices), tuple(scored))

    def _repeats_one_verdict(self, vote: _Vote) -> bool:
        """A single high verdict counts once, however many frames pass until the second comes."""
        score = vote.score
        smoke_threshold = vote.model.smoke_threshold(self.camera)
        is_high = _is_high(score, vote.request.threshold, smoke_threshold)
        was_counted = self._has_counted_single_verdict
        self._has_counted_single_verdict = is_high and not score.is_confirmed
        return was_counted and self._has_counted_single_verdict and score.is_provisional

    def _tell_alarms(self, vote: _Vote, now: float) -> list[EventWithFrame]:
        request = vote.request
        flames = Observation(
            score=vote.score.fire,
            threshold=request.threshold,
            box=_box_of_flames(vote),
            frame=request.frame,
            pixels=request.pixels,
            model=vote.model.sha256,
            taken_at=vote.taken_at,
        )
        notices = self._fire.observe(flames, now, vote.clearing_frames)

        smoke_threshold = vote.model.smoke_threshold(self.camera)
        if smoke_threshold:
            self._looks_for_smoke = True
            smoke = replace(
                flames,
                score=vote.score.smoke or 0,
                threshold=smoke_threshold,
                box=vote.score.smoke_box,
            )
            notices += self._smoke.observe(smoke, now, vote.clearing_frames)
        return notices

    def _scored_frame(self, vote: _Vote) -> ScoredFrame:
        score = vote.score
        box = _box_of_flames(vote)
        looks_for_smoke = vote.model.smoke_threshold(self.camera) is not None
        is_sound = self.cause in (None, "dark", "slow") and not self.view.is_in_doubt
        is_quiet = not any(self._are_near(vote)) and not self.alarms
        # By the model's own threshold: what calibration has silenced is worth learning from.
        is_doubtful = score.fire >= clearing_level(vote.model.detector.info.threshold)
        return ScoredFrame(
            pixels=vote.request.pixels,
            fire=score.fire,
            smoke=(score.smoke or 0) if looks_for_smoke else math.nan,
            box=box,
            doubtful=score.picture if is_doubtful else None,
            verified=score.picture if box else None,
            verifier_error=score.verifier_error,
            is_ordinary=is_sound and is_quiet,
            is_rescored=vote.request.rescores > 0,
        )

    def _health_notices(self, now: float, *, has_alarm_news: bool) -> list[EventWithFrame]:
        fault = self._health.fault
        if fault and self._damper.fail(fault.cause, fault.reason, now):
            event = Event(event="fault", camera=self.name, cause=fault.cause, reason=fault.reason)
            return [EventWithFrame(event)]
        # Nobody should doubt an alarm, or a view just accepted, because a recovery is held back.
        is_accepted = self._damper.announced == REASONS["view"] and not self.view.views
        at_once = has_alarm_news or is_accepted
        if self._health.sees and self._damper.work(now, at_once=at_once):
            return [EventWithFrame(Event(event="recovery", camera=self.name))]
        return []


def replay(
    frames: Iterable[Frame],
    camera: Camera,
    model: ActiveModel,
    false_alarms: Sequence[FalseAlarm] = (),
) -> Iterator[tuple[Frame, FrameResult]]:
    """Each frame of a recording, with what a watch makes of it."""
    pipeline = CameraPipeline("", camera, FrameScorer(Mask(camera.mask)), SiteState(), 0)
    frame = None
    for number, frame in enumerate(frames):
        yield frame, pipeline.observe(frame, model, number / camera.rate, false_alarms)

    ending = pipeline.finish(model, pipeline.frames / camera.rate, false_alarms)
    if frame and ending.notices:
        yield frame, ending


def _box_of_flames(vote: _Vote) -> Box | None:
    return vote.score.box if vote.score.fire >= vote.request.threshold else None


def _is_high(score: FrameScore, threshold: float, smoke_threshold: float | None) -> bool:
    shows_smoke = smoke_threshold is not None and (score.smoke or 0) >= smoke_threshold
    return score.fire >= threshold or shows_smoke


def _restored_alarm(
    hazard: Hazard, name: str, camera: Camera, before: SiteState, now: float
) -> HazardAlarm:
    extent = before.cameras.get(name, CameraState()).extents.get(hazard)
    return HazardAlarm(hazard, name, camera, now, _stored_alarm(before, name, hazard), extent)


def _stored_alarm(before: SiteState, camera: str, hazard: Hazard) -> Event | None:
    """The last announcement of an alarm that was on before a restart."""
    state = before.cameras.get(camera, CameraState())
    was_on = state.alarm if hazard == "fire" else state.smoke
    if not was_on:
        return None
    for event in before.alarms:
        if (event.camera, event.hazard) == (camera, hazard):
            return event
    return Event(event=ALARM_KINDS[hazard], camera=camera)
