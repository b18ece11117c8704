"""Notices that a camera no longer shows its room: it is turned away, covered or sprayed.

A view is compared with the known ones tile by tile, by its fine detail on a logarithmic scale.
That stays the same when the light is dimmed, and at most changes its sign in infrared. People and
things that move change only some of the tiles.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cached_property
from itertools import product

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from fedfire.core.arrays import Matrix, Pixels
from fedfire.watch.cameras.mask import Mask
from fedfire.watch.settings import Camera

VIEW_SIZE = (96, 72)

_TILE_SIDE = 12
_BLACK_OFFSET = 12  # Grey levels, so that the logarithm does not blow up the noise of shadows.
_MIN_DETAIL = 0.012
_FAINT = 0.002  # Less detail than this is rounding.
_MIN_DETAILED_TILES = 8
_MIN_CORRELATION = 0.5
_MIN_SHARPNESS = 0.25  # Of a tile's known detail.
_SHIFTS = sorted(product(range(-2, 3), repeat=2), key=lambda shift: math.hypot(*shift))
_UNLIT_LEVEL = 40
_DIMMED = 0.75  # Of a tile's known brightness.

# Shares of a known view's detailed tiles that are found again.
_MIN_FOUND = 0.33
_MIN_FOUND_TO_LEARN = 0.5
_WELL_KNOWN = 0.8

_MIN_DETAIL_TO_LEARN = 0.8  # Of the known view's tiles, or a slow fogging would be learnt.
_MAX_VIEWS = 6
_LEARNING_SECONDS = 300
_MIN_MISSES = 3

# In a camera's patience.
_CHECK_PERIOD = 0.2
_LOST_PERIOD = 3


@dataclass(frozen=True, eq=False)
class View:
    """A camera's picture, small and grey, and when it was taken."""

    grey: Pixels
    time: datetime = field(default_factory=lambda: datetime.now(UTC))

    @classmethod
    def of(cls, pixels: Pixels) -> "View":
        grey = Image.fromarray(pixels).convert("L").resize(VIEW_SIZE, Image.Resampling.BOX)
        return cls(np.asarray(grey))

    @property
    def is_black(self) -> bool:
        return not self.grey.any()

    @cached_property
    def detail(self) -> Matrix:
        """What is left of its logarithm without the mean of each pixel's surroundings."""
        levels = np.log(self.grey.astype(np.float32) + _BLACK_OFFSET)
        smooth = _blurred(levels)
        detail: Matrix = smooth - _blurred(_blurred(smooth))
        return 2 * detail

    @cached_property
    def tile_detail(self) -> Matrix:
        return np.sqrt(_tile_means(self.detail**2))

    @cached_property
    def tile_brightness(self) -> Matrix:
        return _tile_means(self.grey.astype(np.float32))


class ViewMonitor:
    """One camera's known views, and whether its picture is still one of them.

    The first steady picture becomes known, and so does one that has changed in part, as a room does
    over the day. ``views`` has the one that was seen last at its end, and is replaced, not changed.
    """

    def __init__(
        self, camera: Camera, mask: Mask, views: Sequence[View] = (), *, was_lost: bool = False
    ) -> None:
        self.views = tuple(views)
        self._is_wanted = camera.is_live and camera.fixed_view
        self.is_lost = was_lost and self._is_wanted and bool(views)
        self._camera = camera
        self._watched = _tile_means(mask.watched(*VIEW_SIZE).astype(np.float32)) > 0.5
        self._candidate: View | None = None
        self._first_learnt_at = -math.inf
        self._learnt_at = -math.inf
        self._checked_at = -math.inf
        self._missed_since = math.inf
        self._misses = 0
        self._searched_dark_at = -math.inf
        self._shows_faintly = False

    @property
    def is_in_doubt(self) -> bool:
        """Whether the last check failed. The view ``is_lost`` once that has lasted."""
        return self.is_lost or self._misses > 0

    def observe(self, pixels: Pixels, now: float, *, may_learn: bool = True) -> None:
        """For each picture that has any detail. Only one now and then is looked at."""
        self._searched_dark_at = -math.inf
        if not self._is_wanted or now < self._checked_at + _CHECK_PERIOD * self._camera.patience:
            return
        self._checked_at = now
        view = View.of(pixels)
        views = self.views
        if not views:
            self.excuse()
            if may_learn:
                self._learn_first(view, now)
            return

        known, found = self._best_match(views, view)
        if found is None:
            self.interrupt()
        elif found < _MIN_FOUND:
            self._note_miss(now)
        else:
            self.excuse()
            if may_learn and now >= self._learnt_at + _LEARNING_SECONDS:
                self._learn(view, known, found, now)

    def shows_faintly(self, pixels: Pixels, now: float) -> bool:
        """Whether a dark picture has a known view in it, which noise hides from a single pixel."""
        if now >= self._searched_dark_at + _CHECK_PERIOD * self._camera.patience:
            self._searched_dark_at = now
            view = View.of(pixels)
            self._shows_faintly = any(self._is_in(view, known) for known in self.views)
        return self._shows_faintly

    def interrupt(self) -> None:
        """For a picture that cannot be compared. A view that is lost stays so."""
        self._missed_since = math.inf
        self._misses = 0

    def excuse(self) -> None:
        """Whatever has hidden the view until now was no fault of the camera."""
        self.is_lost = False
        self.interrupt()

    def forget(self) -> None:
        """The next steady picture becomes the known view. Any thread may call this."""
        self.views = ()
        self._first_learnt_at = -math.inf
        self._candidate = None
        self.excuse()

    def distrust_since(self, moment: float) -> None:
        """A picture that has been frozen since before it became known was never the room."""
        if moment <= self._first_learnt_at:
            self.forget()

    def _note_miss(self, now: float) -> None:
        self._misses += 1
        self._missed_since = min(self._missed_since, now)
        has_lasted = now - self._missed_since >= _LOST_PERIOD * self._camera.patience
        if has_lasted and self._misses >= _MIN_MISSES:
            self.is_lost = True

    def _learn_first(self, view: View, now: float) -> None:
        candidate = self._candidate
        self._candidate = view
        if not candidate or self._detailed(view).sum() < _MIN_DETAILED_TILES:
            return
        if (self.share_found(candidate, view) or 0) >= _WELL_KNOWN:
            self.views = (view,)
            self._candidate = None
            self._first_learnt_at = now
            self._learnt_at = now

    def _learn(self, view: View, known: View, found: float, now: float) -> None:
        self._learnt_at = now
        views = [*(other for other in self.views if other is not known), known]
        min_tiles = max(_MIN_DETAIL_TO_LEARN * self._detailed(known).sum(), _MIN_DETAILED_TILES)
        if _MIN_FOUND_TO_LEARN <= found < _WELL_KNOWN and self._detailed(view).sum() >= min_tiles:
            views.append(view)
        self.views = tuple(views[-_MAX_VIEWS:])

    def _best_match(self, views: Sequence[View], view: View) -> tuple[View, float | None]:
        """The share is None if the picture is unlike some, and too dark to compare with others."""
        shares = {}
        for known in reversed(views):
            share = self.share_found(known, view)
            if share is not None:
                shares[known] = share
                if share >= _WELL_KNOWN:
                    break
        best = max(shares, key=shares.__getitem__, default=views[-1])
        if shares.get(best, 0) < _MIN_FOUND and len(shares) < len(views):
            return best, None
        return best, shares[best]

    def share_found(self, known: View, view: View) -> float | None:
        """Of the known view's detailed tiles. None if too few are lit to tell."""
        expected = self._detailed(known)
        is_dimmed = view.tile_brightness < _DIMMED * known.tile_brightness
        is_unlit = is_dimmed & (view.tile_brightness < _UNLIT_LEVEL)
        is_sharp = view.tile_detail >= _MIN_SHARPNESS * known.tile_detail
        found = _tiles_found(known, view, expected & (is_sharp | is_unlit))

        # Tape is black too, but leaves the rest of the picture as bright as it was.
        is_rest_as_bright = (found & ~is_dimmed).sum() > (found & is_dimmed).sum()
        if not (is_rest_as_bright and self._camera.dark_is_fault):
            expected = expected & (found | ~is_unlit)

        if expected.sum() < _MIN_DETAILED_TILES:
            return None
        return float(found.sum() / expected.sum())

    def _is_in(self, view: View, known: View) -> bool:
        expected = self._detailed(known)
        found = _tiles_found(known, view, expected).sum()
        return bool(found >= max(_MIN_FOUND * expected.sum(), _MIN_DETAILED_TILES))

    def _detailed(self, view: View) -> NDArray[np.bool_]:
        return self._watched & (view.tile_detail >= _MIN_DETAIL)


def _tiles_found(known: View, view: View, expected: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """At the best of a few small shifts, since a camera sags and shakes."""
    min_covariance = _MIN_CORRELATION * known.tile_detail * np.maximum(view.tile_detail, _FAINT)
    best = np.zeros_like(expected)
    for shift in _SHIFTS:
        covariance = _tile_means(known.detail * np.roll(view.detail, shift, axis=(0, 1)))
        found = expected & (np.abs(covariance) > min_covariance)
        if found.sum() > best.sum():
            best = found
        if best.sum() >= _WELL_KNOWN * expected.sum():
            break
    return best


def _blurred(levels: Matrix) -> Matrix:
    padded = np.pad(levels, 1, "reflect", reflect_type="odd")
    rows = padded[:-2] + 2 * padded[1:-1] + padded[2:]
    blurred: Matrix = (rows[:, :-2] + 2 * rows[:, 1:-1] + rows[:, 2:]) / np.float32(16)
    return blurred


def _tile_means(levels: Matrix) -> Matrix:
    height, _ = levels.shape
    tiles = levels.reshape(height // _TILE_SIDE, _TILE_SIDE, -1, _TILE_SIDE)
    means: Matrix = tiles.mean(axis=(1, 3))
    return means
