"""Which place the verifier looks at next. A look is dear, so most frames get none."""

import math
from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import NamedTuple

import numpy as np

from fedfire.core.arrays import Pixels
from fedfire.model.detector.detector import Logits
from fedfire.watch.scoring.places import Place

MIN_FLICKER = 0.0  # The motion network's mean logit from which a place deserves a look.

_DOUBT = 3  # A place whose logit is this close below a threshold is in doubt.
_SURPRISE = 2  # A rise of the screener's logit that deserves a new look at the frame.
_VEIL_RISE = 0.08  # So does this much more of the background being veiled.
_CHANGED_LEVELS = 20
_SMALL_CHANGE = 0.01  # Shares of the picture.
_LARGE_CHANGE = 0.25
_MIN_PROMISE = -1.5  # A place's flicker and the screener's logit, from which it is verified.

# Seconds between looks: the first wait, which doubles with each look, and the longest.
_WAITS_IN_DOUBT = (0.5, 8)
_WAITS_OTHERWISE = (4, 32)
# Seconds between routine looks, by how much of the picture has changed since the last.
_ROUTINE_SECONDS = {_LARGE_CHANGE: 16, _SMALL_CHANGE: 60, 0: 300}
_SCREENING_SECONDS = {_LARGE_CHANGE / 2: 0.9, _SMALL_CHANGE / 2: 1.9, 0: 20}
_STILL_PICTURE_SECONDS = 3

_BURST = 8
_SECONDS_A_LOOK = 3
_RESERVE = 3  # Looks that only a place in doubt may spend.


class _Glance(NamedTuple):
    """What is known of a frame without the verifier."""

    grey: Pixels
    screened: Logits
    veiled: float


class ScreeningSchedule:
    """When the screener sees a camera's whole frame: the less has changed, the less often."""

    def __init__(self) -> None:
        self._sample: Pixels | None = None
        self._screened_at = -math.inf

    def is_due(self, grey: Pixels, now: float) -> bool:
        """The frame is then taken to be screened."""
        sample = _sample_of(grey)
        wait = _wait_after(_changed_share(sample, self._sample), _SCREENING_SECONDS)
        if now - self._screened_at < wait:
            return False
        self._sample = sample
        self._screened_at = now
        return True


class LookSchedule:
    """One camera's budget of looks, and what it is spent on.

    A place in doubt goes first, then one that is new, and then routine. Routine cannot empty the
    budget, so a busy scene leaves looks for a fire, and a second verdict may overdraw it.
    """

    def __init__(self) -> None:
        self._looks = float(_BURST)
        self._filled_at = 0.0
        self._glance: _Glance | None = None
        self._verified: _Glance | None = None
        self._before_asking: tuple[Place, float, _Glance | None] | None = None

    def notice(self, grey: Pixels, screened: Logits, veiled: float) -> None:
        self._glance = _Glance(_sample_of(grey), screened, veiled)

    def has_changed_much(self, grey: Pixels) -> bool:
        """Since the last frame that it has noticed."""
        earlier = self._glance.grey if self._glance else None
        return _changed_share(_sample_of(grey), earlier) >= _LARGE_CHANGE

    def next_place(
        self,
        whole: Place,
        close_ups: Sequence[Place],
        thresholds: Logits,
        now: float,
        *,
        is_rested: bool,
    ) -> Place | None:
        """The place is then taken to be asked about. Routine waits until the verifier is rested."""
        earned = max(0, now - self._filled_at) / _SECONDS_A_LOOK
        self._looks = min(_BURST, self._looks + earned)
        self._filled_at = now

        place = self._choose(whole, close_ups, thresholds, now, is_rested)
        if place:
            self._before_asking = (place, place.asked_at, self._verified)
            self._looks -= 1
            place.asked_at = now
            place.looks += 1
        if place is whole:
            self._verified = self._glance
        return place

    def take_back(self) -> None:
        """The last place was not looked at after all."""
        if self._before_asking:
            place, asked_at, verified = self._before_asking
            place.asked_at = asked_at
            self._verified = verified
            place.looks -= 1
            self._looks += 1

    def _choose(
        self,
        whole: Place,
        close_ups: Sequence[Place],
        thresholds: Logits,
        now: float,
        is_rested: bool,
    ) -> Place | None:
        if not whole.looks:
            return whole

        lively = [place for place in close_ups if _deserves_a_look(place, now)]
        lively.sort(key=lambda place: -_promise(place, now))
        doubtful = [place for place in (*lively, whole) if _is_in_doubt(place, whole, thresholds)]
        due = [place for place in doubtful if _has_waited(place, _WAITS_IN_DOUBT, now)]
        unconfirmed = [place for place in due if place.looks < 2]
        if unconfirmed:
            return unconfirmed[0]
        if self._looks < 1:
            return None

        has_spare_looks = self._looks >= _RESERVE
        new = [place for place in lively if not place.looks]
        # What flickers plainly may draw on the reserve too.
        if new and (has_spare_looks or _promise(new[0], now) >= MIN_FLICKER + _DOUBT):
            return new[0]
        if self._is_another_scene(whole, thresholds, now):
            whole.looks = 0
            whole.verdicts.clear()
            return whole
        if due:
            return min(due, key=lambda place: place.asked_at)
        if not has_spare_looks:
            return None

        routine = [place for place in lively if _has_waited(place, _WAITS_OTHERWISE, now)]
        if routine and is_rested:
            return routine[0]
        wait = _wait_after(self._change, _ROUTINE_SECONDS)
        return whole if now - whole.asked_at >= (wait if is_rested else 2 * wait) else None

    def _is_another_scene(self, whole: Place, thresholds: Logits, now: float) -> bool:
        """Whether the frame's earlier verdicts no longer say anything about it."""
        waited = now - whole.asked_at
        # Among still pictures, no motion makes up for a miss of the screener.
        is_new_still = not whole.has_moved and self._change >= 2 * _SMALL_CHANGE
        if is_new_still and waited >= _STILL_PICTURE_SECONDS:
            return True
        is_affordable = self._looks >= _RESERVE or waited >= _SECONDS_A_LOOK
        return is_affordable and self._is_surprising(thresholds)

    def _is_surprising(self, thresholds: Logits) -> bool:
        if not self._glance or not self._verified:
            return False
        screened = np.array(self._glance.screened)
        has_risen = screened - self._verified.screened >= _SURPRISE
        is_near = screened >= np.subtract(thresholds, _DOUBT / 2)
        has_spread = self._glance.veiled - self._verified.veiled >= _VEIL_RISE
        return bool((has_risen & is_near).any()) or has_spread

    @property
    def _change(self) -> float:
        """Since the verifier last saw the whole frame."""
        if not self._glance or not self._verified:
            return 1
        return _changed_share(self._glance.grey, self._verified.grey)


def _deserves_a_look(place: Place, now: float) -> bool:
    """The screener can save a look at what flickers a little, but not at what flickers plainly."""
    if not is_lively(place, now):
        return False
    if not place.has_moved or place.flicker >= MIN_FLICKER + _DOUBT:
        return True
    return bool(place.screenings) and place.flicker + fmean(place.screenings) >= _MIN_PROMISE


def _sample_of(grey: Pixels) -> Pixels:
    return grey[::4, ::4]


def _changed_share(grey: Pixels, earlier: Pixels | None) -> float:
    if earlier is None or grey.shape != earlier.shape:
        return 1
    return float((np.abs(grey.astype(np.int16) - earlier) >= _CHANGED_LEVELS).mean())


def _wait_after(change: float, waits: Mapping[float, float]) -> float:
    return min(wait for min_change, wait in waits.items() if change >= min_change)


def priority_of(
    whole: Place, places: Sequence[Place], screened: Logits, thresholds: Logits, now: float
) -> float:
    """How far beyond a threshold a camera's likeliest fire seems to be, as a logit.

    What has had two verdicts has raised its alarm or has been cleared, and gives way.
    """

    def settled(place: Place, margin: float) -> float:
        return margin if len(place.verdicts) < 2 else min(margin, 0) - _DOUBT

    margins = [settled(whole, float(np.subtract(whole.verdict or screened, thresholds).max()))]
    for place in places:
        seen = place.verdict.fire - thresholds.fire if place.verdict else 0
        margins.append(settled(place, _promise(place, now) + seen))
    return max(margins)


def is_lively(place: Place, now: float) -> bool:
    return _promise(place, now) >= MIN_FLICKER


def _promise(place: Place, now: float) -> float:
    """Its flicker. A place must be sighted twice, unless once is plain."""
    if not place.has_moved:
        return MIN_FLICKER
    return place.flicker if now > place.born_at else place.flicker - _DOUBT


def _is_in_doubt(place: Place, whole: Place, thresholds: Logits) -> bool:
    verdict = place.verdict
    if not verdict:
        return False
    if place is whole:
        return bool((np.subtract(verdict, thresholds) >= -_DOUBT / 2).any())
    flicker = place.flicker if place.has_moved else 0
    return verdict.fire + flicker >= thresholds.fire - _DOUBT


def _has_waited(place: Place, waits: tuple[float, float], now: float) -> bool:
    first, longest = waits
    return now - place.asked_at >= min(first * 2 ** min(place.looks - 1, 8), longest) - 1e-3
