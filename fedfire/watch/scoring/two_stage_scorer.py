"""Scores one camera with a two-stage detector: it screens each frame, and verifies a few places.

A place's score is the verifier's, and the frame's is that of its highest place, so the whole frame
never overrules a close-up. docs/detector.md gives the reasons for the schedule.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from fedfire.core.arrays import Pixels
from fedfire.data.media.box import WHOLE, Box, square
from fedfire.data.media.close_ups import close_up_side
from fedfire.model.detector.detector import Detector, Logits, logit_of, probability
from fedfire.model.detector.explain import locate
from fedfire.watch.scoring.corrections import Corrections
from fedfire.watch.scoring.flicker import THUMBNAIL_SIZE
from fedfire.watch.scoring.places import NOTHING, Place
from fedfire.watch.scoring.proposals import Proposal, Proposer
from fedfire.watch.scoring.scorer import FrameScore
from fedfire.watch.scoring.verification import FAILED, TokenBucket, Urgency, VerifierClient

_WHOLE_FRAME_SECONDS = 8
_WHOLE_FRAME_DEADLINE = 24

# A model's thresholds are set for one picture. A camera's scene is looked at over and over, and
# each look is another chance to be wrong, so this much is taken off both logits.
_VIDEO_MARGIN = 1.5
# Less for a small close-up: it shows little that could mislead, and its few pixels blur a flame.
_SMALL_MARGIN = 0.75
_SMALL_VIEW = 0.3

_HOT_SPOT_SECONDS = 3
_HOT_SPOT_STRENGTH = 10
_CHANGED_LEVELS = 20
_CHANGED_SHARE = 0.1
_STILL_SHARE = 0.02
_STILL_SECONDS = 1.4
_FORGOTTEN_SECONDS = 20
_SCREENING_LASTS = 2


@dataclass(frozen=True)
class _Moment:
    """The frame being scored. ``threshold`` is the lower of the camera's and the model's."""

    pixels: Pixels
    thumbnail: Pixels
    proposals: Sequence[Proposal]
    now: float
    threshold: float
    logit_thresholds: Logits
    is_rescored: bool


class _Opinion(NamedTuple):
    """What a stage says of a place. Only the verifier's keeps the ``picture`` that it saw."""

    logits: Logits
    place: Place
    picture: Pixels | None


class TwoStageScorer:
    """The schedule by which one scene is screened and verified."""

    def __init__(
        self,
        detector: Detector,
        watched: NDArray[np.bool_],
        verifier: VerifierClient,
        corrections: Corrections | None = None,
    ) -> None:
        corrections = corrections or Corrections()
        self._detector = detector
        self._screen = partial(corrections.screen, detector)
        self._verify = partial(corrections.verify, detector)
        self._proposer = Proposer(watched)
        self._verifier = verifier
        self._budget = TokenBucket()
        self._whole = Place(WHOLE, WHOLE)
        self._close_ups: list[Place] = []
        self._moment: _Moment | None = None
        self._question: tuple[Place, Pixels] | None = None
        self._screened_thumbnail: Pixels | None = None
        self._verified_thumbnail: Pixels | None = None
        self._began_at = math.inf
        self._hot_spot_until = -math.inf
        self._frames = 0

    def score(
        self,
        pixels: Pixels,
        small: Pixels,
        thumbnails: Sequence[Pixels],
        now: float,
        threshold: float,
        *,
        is_rescored: bool = False,
    ) -> FrameScore:
        """``small`` is the frame at the screener's size, which the decoder makes fastest."""
        self._frames += 1
        self._began_at = min(self._began_at, now)
        thumbnails = thumbnails or [_thumbnail(small)]
        if is_rescored and self._moment:  # What was new in it has not become background since.
            proposals = self._moment.proposals
        else:
            proposals = self._proposer.propose(thumbnails, now)

        info = self._detector.info
        lowest = min(threshold, info.threshold)
        logits = Logits(logit_of(lowest), logit_of(info.smoke_threshold or 1))
        moment = _Moment(pixels, thumbnails[-1], proposals, now, lowest, logits, is_rescored)
        self._moment = moment
        fresh = self._take_answer(moment, proposals)

        if now < self._hot_spot_until:
            proposals = [*proposals, Proposal(self._whole.box, _HOT_SPOT_STRENGTH)]
        if proposals or not self._is_still(moment):
            self._whole.screened = self._screen(small)
            self._whole.screened_at = now
            self._screened_thumbnail = moment.thumbnail
        if probability(self._whole.held.fire) < threshold or self._verifier.error:
            self._screen_a_close_up(pixels, proposals, now)

        place = None if self._verifier.is_waiting else self._next_to_verify(moment)
        if place:
            self._ask(place, moment)
            fresh = self._take_answer(moment, proposals) or fresh
        return self._result(moment, fresh)

    def collect(self) -> FrameScore | None:
        """The last frame's score, once the verifier has answered, failed or taken too long."""
        moment = self._moment
        if not moment:
            return None
        fresh = self._take_answer(moment, moment.proposals)
        return None if self._expects_answer else self._result(moment, fresh)

    @property
    def _places(self) -> list[Place]:
        return [self._whole, *self._close_ups]

    @property
    def _expects_answer(self) -> bool:
        return self._verifier.is_waiting and not self._verifier.error

    def _is_still(self, moment: _Moment) -> bool:
        """Whether the screener has just seen this picture, so that its answer stands."""
        if moment.now - self._whole.screened_at >= _STILL_SECONDS:
            return False
        return _changed_share(self._screened_thumbnail, moment.thumbnail) < _STILL_SHARE

    def _screen_a_close_up(self, pixels: Pixels, proposals: Sequence[Proposal], now: float) -> None:
        """One a frame, so that a busy scene costs no more. Strong proposals come up more often."""
        self._close_ups = [
            place
            for place in self._close_ups
            if place.is_suspicious or now - place.proposed_at < _FORGOTTEN_SECONDS
        ]
        claims: dict[Place, float] = {}
        for proposal in proposals:
            place = self._place_of(proposal.box, pixels, now)
            if place:
                claims[place] = proposal.strength * min(now - place.screened_at, _SCREENING_LASTS)
        if claims:
            chosen = max(claims, key=lambda place: claims[place])
            chosen.screened = _flames_only(self._screen(chosen.view.crop(pixels)))
            chosen.screened_at = now

    def _place_of(self, box: Box, pixels: Pixels, now: float) -> Place | None:
        """None if it is too large for a close-up, or a stronger proposal has its place."""
        view = view_of(box, pixels)
        if not view:
            return None
        for place in self._close_ups:
            if place.view.holds(*box.centre) and view.holds(*place.box.centre):
                break
        else:
            place = Place(view, box)
            self._close_ups.append(place)
        if place.proposed_at == now:
            return None
        place.proposed(view, box, now)
        return place

    def _next_to_verify(self, moment: _Moment) -> Place | None:
        whole = self._whole
        wanted = self._wanted_places(moment)
        if whole.is_suspicious and whole.held.fire < moment.logit_thresholds.fire:
            # It wavers, and would use up the budget. A likelier close-up can settle the matter.
            new = [place for place, urgency in wanted.items() if urgency is Urgency.NEW]
            likeliest = max([whole, *new], key=lambda place: place.screened.fire)
            if likeliest is not whole:
                return likeliest

        def rank(place: Place) -> tuple[int, float]:
            logits = place.verdict if wanted[place] is Urgency.CONFIRMATION else place.screened
            return wanted[place], -logits.fire

        best = min(wanted, key=rank, default=None)
        overdue = self._overdue_places(moment.now)
        if overdue and (best is None or wanted[best] is Urgency.ROUTINE):
            return min(overdue, key=lambda place: place.asked_at)
        return best

    def _wanted_places(self, moment: _Moment) -> dict[Place, Urgency]:
        """Those that deserve a look which the budget allows."""
        now = moment.now
        change = _changed_share(self._verified_thumbnail, moment.thumbnail)
        is_rested = self._verifier.is_rested
        wanted = {}
        for place in self._places:
            if not place.is_suspicious and now - place.screened_at >= _SCREENING_LASTS:
                continue
            is_whole = place is self._whole
            has_changed = is_whole and change >= _CHANGED_SHARE
            urgency = place.urgency(now, moment.logit_thresholds, has_changed=has_changed)
            if is_whole and moment.is_rescored and change >= _STILL_SHARE:
                # No later frame will make up for a miss of the screener.
                urgency = min(urgency or Urgency.NEW, Urgency.NEW)
            can_wait = urgency is Urgency.ROUTINE and not is_rested
            if urgency and not can_wait and self._budget.allows(urgency, now):
                wanted[place] = urgency
        return wanted

    def _overdue_places(self, now: float) -> list[Place]:
        """Those that get a look whatever the budget holds."""
        whole = self._whole
        overdue = [place for place in self._places if place.is_overdue(now)]
        is_due = self._verifier.is_rested and now - whole.asked_at >= _WHOLE_FRAME_SECONDS
        is_late = now - max(whole.asked_at, self._began_at) >= _WHOLE_FRAME_DEADLINE
        # A verifier that fails is tried again at once. One that is behind would never catch up.
        if is_due or is_late or self._verifier.error == FAILED:
            overdue.append(whole)
        return overdue

    def _ask(self, place: Place, moment: _Moment) -> None:
        picture = place.view.crop(moment.pixels)
        self._question = (place, picture)
        self._verifier.ask(partial(self._verify, place.view, picture))
        self._budget.spend()
        place.asked(moment.now)
        if place is self._whole:
            self._verified_thumbnail = moment.thumbnail

    def _take_answer(self, moment: _Moment, proposals: Sequence[Proposal]) -> Place | None:
        """The place on which the verifier has just given its verdict, if it has."""
        verdict = self._verifier.answer()
        if not verdict or not self._question:
            return None
        place, picture = self._question
        if place is not self._whole:
            verdict = _flames_only(verdict)
        elif verdict.fire >= moment.logit_thresholds.fire:
            place.box = locate(self._detector, picture, [proposal.box for proposal in proposals])
            self._hot_spot_until = moment.now + _HOT_SPOT_SECONDS

        # The first frame may be a lone picture.
        margin = video_margin(place.view) if self._frames > 1 else 0
        lowered = Logits(verdict.fire - margin, verdict.smoke - margin)
        place.answered(lowered, picture, moment.logit_thresholds)
        return place

    def _result(self, moment: _Moment, fresh: Place | None) -> FrameScore:
        opinions = [
            _Opinion(place.verdict if place is fresh else place.held, place, place.picture)
            for place in self._places
        ]
        if self._verifier.error:
            opinions += [
                _Opinion(place.screened, place, None)
                for place in self._places
                if moment.now - place.screened_at < _SCREENING_LASTS
            ]

        logits, place, picture = max(opinions, key=lambda opinion: opinion.logits.fire)
        fire = probability(logits.fire)
        smoke = probability(max(opinion.logits.smoke for opinion in opinions))
        box = place.box if fire >= moment.threshold else None
        if picture is None:
            picture = place.view.crop(moment.pixels)
            if box and place is self._whole:
                box = locate(self._detector, moment.pixels)
        return FrameScore(fire, smoke, box, picture, self._verifier.error, self._expects_answer)


def view_of(box: Box, pixels: Pixels) -> Box | None:
    """The close-up in which it is verified, unless it is too large for one."""
    height, width, _ = pixels.shape
    side = close_up_side(box, width, height)
    return square(box.centre, side, pixels) if side else None


def video_margin(view: Box) -> float:
    extent = max(view.right - view.left, view.bottom - view.top)
    return _SMALL_MARGIN if extent < _SMALL_VIEW else _VIDEO_MARGIN


def _flames_only(logits: Logits) -> Logits:
    """Only the whole frame speaks of smoke: a blurred close-up of anything looks like it."""
    return Logits(logits.fire, NOTHING.smoke)


def _thumbnail(pixels: Pixels) -> Pixels:
    return np.asarray(Image.fromarray(pixels).resize(THUMBNAIL_SIZE, Image.Resampling.BOX))


def _changed_share(before: Pixels | None, after: Pixels) -> float:
    """The share of a thumbnail's cells whose green differs by more than noise."""
    if before is None:
        return 1
    has_changed = np.abs(before[..., 1].astype(np.int16) - after[..., 1]) >= _CHANGED_LEVELS
    return float(has_changed.mean())
