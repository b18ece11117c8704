"""Scores one camera with a two-stage detector: it screens each frame, and verifies a few places.

A place's score is the verifier's, and the frame's is that of its highest place, so the whole frame
never overrules a close-up. docs/detector.md gives the reasons for the schedule.
"""

import math
from collections.abc import Sequence
from concurrent.futures import Executor
from functools import partial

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

_WHOLE_FRAME_SECONDS, _WHOLE_FRAME_DEADLINE = 8, 24
# A model's thresholds are set for one picture. A camera's scene is looked at over and over, and
# each look is another chance to be wrong, so this much is taken off both logits.
_VIDEO_MARGIN = 1.5
# Less for a small close-up: it shows little that could mislead, and its few pixels blur a flame.
_SMALL_MARGIN, _SMALL_VIEW = 0.75, 0.3
_HOT_SPOT_SECONDS, _HOT_SPOT_STRENGTH = 3, 10
_CHANGED_LEVELS, _CHANGED_SHARE = 20, 0.1
_STILL_SHARE, _STILL_SECONDS = 0.02, 1.4
_FORGOTTEN_SECONDS, _SCREENING_LASTS = 20, 2


class TwoStageScorer:
    def __init__(
        self,
        detector: Detector,
        watched: NDArray[np.bool_],
        pool: Executor | None,
        corrections: Corrections | None = None,
    ) -> None:
        corrections = corrections or Corrections()
        self._screen = partial(corrections.screen, detector)
        self._verify = partial(corrections.verify, detector)
        self._detector, self._proposer, self._budget = detector, Proposer(watched), TokenBucket()
        self._verifier = VerifierClient[tuple[Place, Pixels]](pool)
        self._whole, self._close_ups = Place(WHOLE, WHOLE), list[Place]()
        self._screened_thumbnail: Pixels | None = None
        self._verified_thumbnail: Pixels | None = None
        self._began_at = math.inf
        self._hot_spot_until, self._frames = -math.inf, 0

    def score(
        self,
        pixels: Pixels,
        small: Pixels,
        thumbnails: Sequence[Pixels],
        now: float,
        threshold: float,
    ) -> FrameScore:
        """``small`` is the frame at the screener's size, which the decoder makes fastest."""
        info, self._frames = self._detector.info, self._frames + 1
        lowest = min(threshold, info.threshold)
        thresholds = Logits(logit_of(lowest), logit_of(info.smoke_threshold or 1))
        thumbnails = thumbnails or [_thumbnail(small)]
        proposals = self._proposer.propose(thumbnails, now)
        fresh = self._take_answer(thresholds, proposals, now)
        if now < self._hot_spot_until:
            proposals = [*proposals, Proposal(self._whole.box, _HOT_SPOT_STRENGTH)]

        self._began_at = min(self._began_at, now)
        if proposals or not self._is_still(thumbnails[-1], now):
            self._whole.screened, self._whole.screened_at = self._screen(small), now
            self._screened_thumbnail = thumbnails[-1]
        if probability(self._whole.held.fire) < threshold or self._verifier.fault:
            self._screen_a_close_up(pixels, proposals, now)
        if not self._verifier.is_waiting and (place := self._next(thumbnails[-1], now, thresholds)):
            picture = place.view.crop(pixels)
            self._verifier.ask(partial(self._verify, place.view), picture, (place, picture))
            self._budget.spend()
            place.asked(now)
            if place is self._whole:
                self._verified_thumbnail = thumbnails[-1]
            fresh = self._take_answer(thresholds, proposals, now) or fresh
        return self._result(pixels, fresh, now, lowest)

    def _is_still(self, thumbnail: Pixels, now: float) -> bool:
        """Whether the screener has just seen this picture, so that its answer stands."""
        is_recent = now - self._whole.screened_at < _STILL_SECONDS
        return is_recent and _changed_share(self._screened_thumbnail, thumbnail) < _STILL_SHARE

    def _take_answer(
        self, thresholds: Logits, proposals: Sequence[Proposal], now: float
    ) -> Place | None:
        if not (answer := self._verifier.answer()):
            return None
        (place, picture), verdict = answer
        if place is not self._whole:
            verdict = _flames(verdict)
        elif verdict.fire >= thresholds.fire:
            place.box = locate(self._detector, picture, [proposal.box for proposal in proposals])
            self._hot_spot_until = now + _HOT_SPOT_SECONDS
        # The first frame may be a lone picture.
        margin = video_margin(place.view) if self._frames > 1 else 0
        place.answered(Logits(verdict.fire - margin, verdict.smoke - margin), picture, thresholds)
        return place

    def _screen_a_close_up(self, pixels: Pixels, proposals: Sequence[Proposal], now: float) -> None:
        """One a frame, so that a busy scene costs no more. Strong proposals come up more often."""
        self._close_ups = [
            place
            for place in self._close_ups
            if place.is_suspicious or now - place.proposed_at < _FORGOTTEN_SECONDS
        ]
        claims = {
            place: proposal.strength * min(now - place.screened_at, _SCREENING_LASTS)
            for proposal in proposals
            if (place := self._place_of(proposal.box, pixels, now))
        }
        if claims:
            place = max(claims, key=claims.__getitem__)
            place.screened = _flames(self._screen(place.view.crop(pixels)))
            place.screened_at = now

    def _place_of(self, box: Box, pixels: Pixels, now: float) -> Place | None:
        """None if it is too large for a close-up, or a stronger proposal has its place."""
        if not (view := view_of(box, pixels)):
            return None
        known = (
            p for p in self._close_ups if p.view.holds(*box.centre) and view.holds(*p.box.centre)
        )
        if (place := next(known, None)) is None:
            self._close_ups.append(place := Place(view, box))
        elif place.proposed_at == now:
            return None
        place.proposed(view, box, now)
        return place

    def _next(self, thumbnail: Pixels, now: float, thresholds: Logits) -> Place | None:
        whole, wanted = self._whole, dict[Place, Urgency]()
        has_changed = _changed_share(self._verified_thumbnail, thumbnail) >= _CHANGED_SHARE
        is_rested = self._verifier.is_rested
        for place in (whole, *self._close_ups):
            if place.is_suspicious or now - place.screened_at < _SCREENING_LASTS:
                urgency = place.urgency(now, thresholds, has_changed=has_changed and place is whole)
                can_wait = urgency is Urgency.ROUTINE and not is_rested
                if urgency and not can_wait and self._budget.allows(urgency, now):
                    wanted[place] = urgency
        overdue = [place for place in (whole, *self._close_ups) if place.is_overdue(now)]
        is_due = is_rested and now - whole.asked_at >= _WHOLE_FRAME_SECONDS
        is_late = now - max(whole.asked_at, self._began_at) >= _WHOLE_FRAME_DEADLINE
        # A verifier that fails is tried again at once. One that is behind would never catch up.
        if is_due or is_late or self._verifier.fault == FAILED:
            overdue.append(whole)

        if whole.is_suspicious and whole.held.fire < thresholds.fire:
            # It wavers, and would use up the budget. A likelier close-up can settle the matter.
            new = [place for place, urgency in wanted.items() if urgency is Urgency.NEW]
            likeliest = max([whole, *new], key=lambda place: place.screened.fire)
            if likeliest is not whole:
                return likeliest

        def rank(place: Place) -> tuple[int, float]:
            stage = place.verdicts[1] if wanted[place] is Urgency.CONFIRMATION else place.screened
            return wanted[place], -stage.fire

        best = min(wanted, key=rank, default=None)
        if overdue and (best is None or wanted[best] is Urgency.ROUTINE):
            return min(overdue, key=lambda place: place.asked_at)
        return best

    def _result(self, pixels: Pixels, fresh: Place | None, now: float, lowest: float) -> FrameScore:
        places = (self._whole, *self._close_ups)
        said = [(p.verdicts[1] if p is fresh else p.held, p, p.picture) for p in places]
        if fault := self._verifier.fault:
            screened = (p for p in places if now - p.screened_at < _SCREENING_LASTS)
            said += [(place.screened, place, None) for place in screened]
        logits, place, picture = max(said, key=lambda one: one[0].fire)
        fire, smoke = probability(logits.fire), probability(max(one[0].smoke for one in said))
        box = place.box if fire >= lowest else None
        if picture is None:
            picture = place.view.crop(pixels)
            box = locate(self._detector, pixels) if box and place is self._whole else box
        return FrameScore(fire, smoke, box, picture, fault)


def view_of(box: Box, pixels: Pixels) -> Box | None:
    """The close-up in which it is verified, unless it is too large for one."""
    height, width, _ = pixels.shape
    side = close_up_side(box, width, height)
    return square(box.centre, side, pixels) if side else None


def video_margin(view: Box) -> float:
    extent = max(view.right - view.left, view.bottom - view.top)
    return _SMALL_MARGIN if extent < _SMALL_VIEW else _VIDEO_MARGIN


def _flames(logits: Logits) -> Logits:
    """Only the whole frame speaks of smoke: a blurred close-up of anything looks like it."""
    return Logits(logits.fire, NOTHING.smoke)


def _thumbnail(pixels: Pixels) -> Pixels:
    return np.asarray(Image.fromarray(pixels).resize(THUMBNAIL_SIZE, Image.Resampling.BOX))


def _changed_share(before: Pixels | None, now: Pixels) -> float:
    if before is None:
        return 1
    moved = np.abs(before[..., 1].astype(np.int16) - now[..., 1]) >= _CHANGED_LEVELS
    return float(moved.mean())
