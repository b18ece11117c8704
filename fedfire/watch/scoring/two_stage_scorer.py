"""Scores one scene with a two-stage detector, by how it looks and by how it moves.

The motion network proposes places, and the screener watches the whole frame. The verifier looks at
the few that deserve it. A place's score is its verdict, shifted by its evidence over time, and the
frame's score is that of its highest place.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from fedfire.core.arrays import Pixels
from fedfire.data.media.box import WHOLE, Box, square
from fedfire.data.media.close_ups import close_up_side
from fedfire.model.detector.detector import Detector, Logits, logit_of, probability
from fedfire.model.detector.explain import locate
from fedfire.model.motion.decision import Case, Decision, NoEvidence, SmokeEvidence
from fedfire.model.motion.flash import FlashMeter
from fedfire.model.motion.network import MotionNetwork
from fedfire.model.motion.veil import Veil, VeilMeter
from fedfire.model.motion.window import MIN_FRAMES, Window
from fedfire.watch.scoring.corrections import Corrections
from fedfire.watch.scoring.looks import LookSchedule, ScreeningSchedule, is_lively, priority_of
from fedfire.watch.scoring.places import Place, Tracker
from fedfire.watch.scoring.scorer import Candidate, FrameScore
from fedfire.watch.scoring.verification import FAILED, ROUTINE, VerifierClient

NOTHING = -15  # The logit of a frame that the verifier has not seen yet.

_MIN_SPREADING = 0.02
_OVERTAKING = 2  # A rise in priority at which a question that waits is replaced.
_CALM_SECONDS = 0.9  # Between measurements, while nothing flickers.
_CALM_FLICKER = -1
_MAX_STEADY_SHAKE = 0.05
_WIDENING = 2.3
_CLOSE_UP_SCREENING_SECONDS = 1.4
_ALARM_SECONDS = 3  # After a fire is found, by which its alarm is on.
_FOUND_SECONDS = 10  # For which a camera that has found a fire lets the others go first.
_MAX_FOUND_WAIT_SECONDS = 20  # Between its looks, however busy the verifier is.


@dataclass(frozen=True)
class _Moment:
    """The frame that is being scored, and what was measured in it."""

    pixels: Pixels
    now: float
    threshold: float
    shake: float
    veil: Veil
    has_flashed: bool
    screened: Logits


class TwoStageScorer:
    """One scene's places, and their scores."""

    def __init__(
        self,
        detector: Detector,
        verifier: VerifierClient,
        corrections: Corrections,
        network: MotionNetwork,
        decision: Decision,
    ) -> None:
        self._detector = detector
        self._verifier = verifier
        self._screen = partial(corrections.screen, detector)
        self._verify = partial(corrections.verify, detector)
        self._network = network
        self._decision = decision
        self._tracker = Tracker()
        self._veil_meter = VeilMeter()
        self._flash_meter = FlashMeter()
        self._schedule = LookSchedule()
        self._screening = ScreeningSchedule()
        self._measured_at = -math.inf
        self._whole: Place | None = None
        self._moment: _Moment | None = None
        self._question: tuple[Place, Pixels] | None = None
        self._asked_with = math.inf
        self._asked_at = -math.inf
        self._alarm_threshold = 1.0
        self._is_high = False
        self._found_at = -math.inf
        self._found_since = math.inf

    def score(
        self,
        pixels: Pixels,
        small: Callable[[], Pixels],
        window: Window,
        now: float,
        threshold: float,
        *,
        is_rescored: bool = False,
    ) -> FrameScore:
        """``small`` gives the frame at the screener's size. The ``window`` ends with it."""
        self._whole = self._whole or Place(WHOLE, now)
        whole = self._whole
        self._alarm_threshold = threshold
        threshold = min(threshold, self._detector.info.threshold)
        if self._moment and (is_rescored or self._can_skip(window, now)):
            moment = replace(self._moment, pixels=pixels, now=now, threshold=threshold)
        else:
            self._measured_at = now
            shake = self._follow(whole, window, now)
            veil = self._veil_meter.measure(window[-1], now)
            has_flashed = self._flash_meter.has_flashed(window, now)
            screened = self._screened(small, window, now)
            moment = _Moment(pixels, now, threshold, shake, veil, has_flashed, screened)
            self._screen_a_close_up(pixels, now)
            self._schedule.notice(window[-1], screened, veil.veiled)
        self._moment = moment

        if self._take_answer():
            self._judge(whole, moment)
        priority = self._priority(whole, moment)
        if priority >= self._asked_with + _OVERTAKING and self._verifier.withdraw():
            self._schedule.take_back()
        self._verifier.raise_priority(priority)
        if not self._verifier.is_waiting and not self._gives_way(now):
            self._ask_next(whole, moment, priority)
            self._take_answer()
        return self._judge(whole, moment)

    def collect(self) -> FrameScore | None:
        """The last frame's score, once the verifier has answered or failed."""
        if not self._moment or not self._whole:
            return None
        self._take_answer()
        return None if self._expects_answer else self._judge(self._whole, self._moment)

    @property
    def _expects_answer(self) -> bool:
        return self._verifier.is_waiting and not self._verifier.error

    def _follow(self, whole: Place, window: Window, now: float) -> float:
        """Gives the share of the picture that moves."""
        if len(window) < MIN_FRAMES:
            self._tracker.follow_change(window[-1], now)
            whole.forget_motion()
            return 0
        motion = self._network.measure(window)
        self._tracker.follow_motion(motion, window[-1], now)
        whole.sighted(WHOLE, float(motion.logits.max()), now)
        return motion.moving

    def _judge(self, whole: Place, moment: _Moment) -> FrameScore:
        """The frame's score. It notes whether two verdicts have found a fire."""
        result = self._result(whole, moment)
        self._is_high = result.fire >= self._alarm_threshold
        if self._is_high and result.is_confirmed:
            self._found_at = moment.now
            self._found_since = min(self._found_since, moment.now)
        else:
            self._found_since = math.inf
        return result

    def _gives_way(self, now: float) -> bool:
        """Whether it has found its fire, and leaves a busy verifier to those that have not."""
        if now < self._found_since:
            return False
        return not self._verifier.is_rested and now - self._asked_at < _MAX_FOUND_WAIT_SECONDS

    def _can_skip(self, window: Window, now: float) -> bool:
        """Whether this frame can go unmeasured. The next one's window will hold it."""
        if len(window) < MIN_FRAMES or now - self._measured_at >= _CALM_SECONDS:
            return False
        # Until an alarm is on, a high score that is repeated would count twice towards it.
        may_repeat = not self._is_high or now - self._found_since >= _ALARM_SECONDS
        return (may_repeat and self._verifier.is_behind) or self._is_calm(window)

    def _is_calm(self, window: Window) -> bool:
        if not self._whole or not self._moment or not self._whole.has_moved:
            return False
        was_steady = self._moment.shake < _MAX_STEADY_SHAKE
        if was_steady and self._schedule.has_changed_much(window[-1]):
            return False
        return self._whole.last_flicker < _CALM_FLICKER

    def _screened(self, small: Callable[[], Pixels], window: Window, now: float) -> Logits:
        """Every still picture is screened, since no motion network sees it."""
        is_due = self._screening.is_due(window[-1], now)
        if self._moment and not is_due and len(window) >= MIN_FRAMES:
            return self._moment.screened
        return self._screen(small())

    def _screen_a_close_up(self, pixels: Pixels, now: float) -> None:
        """Of the lively place that has waited longest, and flickers most."""
        waiting = [
            place
            for place in self._tracker.places
            if place.has_moved
            and is_lively(place, now)
            and now - place.screened_at >= _CLOSE_UP_SCREENING_SECONDS
        ]
        for place in sorted(waiting, key=lambda place: (place.screened_at, -place.flicker)):
            view = view_of(place.box, pixels)
            if view:
                place.screenings.append(self._screen(view.crop(pixels)).fire)
                place.screened_at = now
                return

    def _thresholds(self, moment: _Moment) -> Logits:
        smoke_threshold = self._detector.info.smoke_threshold or 1
        return Logits(logit_of(moment.threshold), logit_of(smoke_threshold))

    def _priority(self, whole: Place, moment: _Moment) -> float:
        if moment.now - self._found_at < _FOUND_SECONDS:
            return ROUTINE
        thresholds = self._thresholds(moment)
        return priority_of(whole, self._tracker.places, moment.screened, thresholds, moment.now)

    def _ask_next(self, whole: Place, moment: _Moment, priority: float) -> None:
        thresholds = self._thresholds(moment)
        close_ups = [place for place in self._tracker.places if view_of(place.box, moment.pixels)]
        place = self._schedule.next_place(
            whole, close_ups, thresholds, moment.now, is_rested=self._verifier.is_rested
        )
        if self._verifier.error == FAILED:  # It is tried again at once.
            place = place or whole
        if place:
            view = view_of(place.box, moment.pixels, is_wide=place.looks % 2 == 0) or WHOLE
            # A close-up that shared the frame's memory would keep all of it.
            picture = np.ascontiguousarray(view.crop(moment.pixels))
            self._question = (place, picture)
            self._asked_with = priority
            self._asked_at = moment.now
            self._verifier.ask(partial(self._verify, view, picture), priority)

    def _take_answer(self) -> bool:
        verdict = self._verifier.answer()
        if not verdict or not self._question:
            return False
        place, picture = self._question
        place.picture = picture
        place.verdicts.append(verdict)
        return True

    def _result(self, whole: Place, moment: _Moment) -> FrameScore:
        flames = {}
        for place in (whole, *self._tracker.places):
            verdict = self._verdict_on(place, moment)
            if verdict:
                flames[place] = self._flames(place, verdict.fire, moment)
        smoke = self._smoke(whole, moment)
        if not flames or not smoke:
            nothing = probability(NOTHING)
            error = self._verifier.error
            return FrameScore(nothing, nothing, None, moment.pixels, error, self._expects_answer)

        place = max(flames, key=lambda place: flames[place].logit)
        # A battery bursts in a second or two of glare, and its smoke then hides the flames.
        is_burst = moment.has_flashed and smoke.logit > max(flames[place].logit, 0)
        if is_burst:
            place = whole
        fire = probability(smoke.logit if is_burst else flames[place].logit)
        box = None
        if fire >= moment.threshold:
            box = smoke.box if is_burst else self._box_of(place, moment)
        return FrameScore(
            fire,
            probability(smoke.logit),
            box,
            moment.pixels if place.picture is None else place.picture,
            self._verifier.error,
            self._expects_answer,
            smoke_box=smoke.box,
            candidates=(*flames.values(), smoke),
            is_confirmed=len((place if box else whole).verdicts) > 1,
            is_lively=self._is_lively(moment),
        )

    def _is_lively(self, moment: _Moment) -> bool:
        flickers = (is_lively(place, moment.now) for place in self._tracker.places)
        return any(flickers) or moment.veil.spreading >= _MIN_SPREADING

    def _verdict_on(self, place: Place, moment: _Moment) -> Logits | None:
        """Without the verifier, the screener speaks for the frame and its liveliest place."""
        if not self._verifier.error:
            return place.verdict
        if place is self._whole:
            screened = moment.screened
        else:
            view = view_of(place.box, moment.pixels)
            if not view or place is not self._liveliest():
                return place.verdict
            screened = self._screen(view.crop(moment.pixels))
        return Logits(*map(max, screened, place.verdict or screened))

    def _flames(self, place: Place, verdict: float, moment: _Moment) -> Candidate:
        is_whole = place is self._whole
        case: Case
        if not place.has_moved:
            case = "still-frame" if is_whole else "still-close-up"
            shift = self._decision.shift(case, NoEvidence())
            return Candidate(case, place.box, verdict, NoEvidence(), verdict + shift)
        case = "frame" if is_whole else "close-up"
        evidence = place.evidence(moment.shake, moment.now)
        if is_whole:
            evidence = evidence._replace(screened=moment.screened.fire)
        shift = self._decision.shift(case, evidence)
        return Candidate(case, place.box, verdict, evidence, verdict + shift)

    def _smoke(self, whole: Place, moment: _Moment) -> Candidate | None:
        """Only the whole frame's verdict counts: any blurred close-up looks like smoke."""
        verdict = self._verdict_on(whole, moment)
        if not verdict:
            return None
        veil = moment.veil
        shares = (veil.veiled, veil.spreading, veil.billowing, veil.changed)
        evidence = SmokeEvidence._make([*map(math.sqrt, shares), len(whole.verdicts) > 1])
        shift = self._decision.shift("smoke", evidence)
        return Candidate("smoke", veil.box or WHOLE, verdict.smoke, evidence, verdict.smoke + shift)

    def _box_of(self, place: Place, moment: _Moment) -> Box:
        """In the whole frame: what flickers most, or else where the screener sees fire."""
        if place is not self._whole:
            return place.box
        liveliest = self._liveliest()
        if liveliest and liveliest.has_moved and liveliest.flicker >= 0:
            return liveliest.box
        return locate(self._detector, moment.pixels)

    def _liveliest(self) -> Place | None:
        def flicker(place: Place) -> float:
            return place.flicker if place.has_moved else 0

        return max(self._tracker.places, key=flicker, default=None)


def view_of(box: Box, pixels: Pixels, *, is_wide: bool = False) -> Box | None:
    """The close-up in which it is verified, unless it is too large for one.

    Every second look is wide: from very near, a glint on water or steel is much like a flame.
    """
    height, width, _ = pixels.shape
    side = close_up_side(box, width, height)
    if not side:
        return None
    if is_wide:
        side = min(round(_WIDENING * side), height, width)
    return square(box.centre, side, pixels)
