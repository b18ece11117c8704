"""Tells whether a sleeping camera's picture changes, from a small sample of its packets.

The sizes of packets cannot: sensor noise hides a small flame in them, and a constant bit rate
hides anything. But a predicted frame holds the difference from the frames before it. Decoded alone,
with grey in place of those, it shows where the picture changed at that moment, whatever the bit
rate and however far the next key frame is. Noise comes in another place each time; a flame stays.
"""

import math
from collections.abc import Sequence
from itertools import pairwise

import av
import numpy as np
from av.codec.context import Flags, Flags2
from av.video.reformatter import VideoReformatter
from numpy.typing import NDArray

from fedfire.data.media.images import Polygons, mask_of
from fedfire.data.media.video import SourceError
from fedfire.watch.sources.packets import LivePacket

Cells = NDArray[np.bool_]
Levels = NDArray[np.int16]

_PREDICTING_CODECS = ("h264", "hevc")

_MIN_PERIOD_SECONDS = 0.65
_MAX_PERIOD_SECONDS = 0.95
_PROBE_PIXELS = 640 * 360
_CELL = 8
_SPIKE = 2  # A packet so many times the size of the last period's largest is probed at once.
_REPEATS = (2, 3, 5)
_MIN_STEP_SECONDS = 0.15  # An encoder takes a frame or two to finish drawing a clock's new digit.
_MAX_STEPS = 3
_GREY = 129  # What a decoder puts in place of a missing frame, give or take its range.
# In grey levels.
_FAINT = 12
_SUSPECT = 16
_STRONG = 28
_MIN_PAIR = 36  # Of two frames together. Noise seldom reaches it in one cell.
_MAX_STRONG_SHARE = 0.03  # Of the cells. More than a clock has, or noise on a plain wall.
_SMOOTH_DISCOUNT = 3  # A flame that is out of focus changes smoothly too, but far more.

_SCENE_PIXELS = 160 * 90
_MAX_SCENE_SCALE = 1 / 4  # Which averages the noise away.
_AREA = 10  # Pixels a side, at that size.
_MIN_PIXEL_CHANGE = 14
_MIN_AREA_CHANGE = 4
_MAX_CLOCK_SHARE = 0.03


def can_probe(packet: LivePacket) -> bool:
    """Not over UDP, where packets would be lost while a backlog is decoded."""
    name = packet.decoder.context.name
    return name in (*_PREDICTING_CODECS, "mjpeg") and not packet.may_be_lossy


def picture_alone(packet: LivePacket) -> av.VideoFrame | None:
    """What a packet gives without any other. Afterwards its decoder needs a key frame."""
    decoder = packet.decoder
    context = decoder.context
    usual_flags = (context.flags, context.flags2)
    context.flags |= Flags.output_corrupt
    context.flags2 |= Flags2.show_all
    try:
        pictures = decoder.decode(packet.packet) + decoder.decode(None)
    except SourceError:
        return None
    finally:
        context.flush_buffers()
        context.flags, context.flags2 = usual_flags
    return pictures[0] if pictures else None


class _Shrinker:
    """What makes a camera's pictures small, grey and upright, with zero where they are masked."""

    def __init__(self, mask: Polygons, max_pixels: int, multiple: int, max_scale: float) -> None:
        self._mask = mask
        self._max_pixels = max_pixels
        self._multiple = multiple
        self._max_scale = max_scale
        self._converter = VideoReformatter()
        self._watched: Cells = np.zeros((0, 0), np.bool_)

    def levels(self, picture: av.VideoFrame) -> Levels:
        scale = min(self._max_scale, math.sqrt(self._max_pixels / (picture.width * picture.height)))
        width, height = (
            self._multiple * max(1, round(scale * side / self._multiple))
            for side in (picture.width, picture.height)
        )
        small = self._converter.reformat(
            picture, width, height, "gray", interpolation="AREA", threads=1
        )
        return np.rot90(small.to_ndarray(), picture.rotation // 90).astype(np.int16)

    def masked(self, changes: Levels) -> Levels:
        if not self._mask:
            return changes
        if self._watched.shape != changes.shape:
            height, width = changes.shape
            self._watched = ~np.asarray(mask_of(self._mask, width, height))
        return changes * self._watched


class MotionProbe:
    """A probe for anything that keeps changing in one place, or changes much at once.

    A camera's clock does neither, since it changes in one frame of a second. In doubt it says yes.
    """

    def __init__(self, mask: Polygons) -> None:
        self._shrinker = _Shrinker(mask, _PROBE_PIXELS, _CELL, max_scale=1)
        self._period: list[LivePacket] = []
        self._began_at = math.inf
        self._usual_bytes = math.inf
        self._faint_before: Cells | None = None
        self._last_levels: Levels | None = None

    def sees_motion(self, packet: LivePacket) -> bool:
        """For each packet. Only a period's last gets an answer other than no."""
        self._began_at = min(self._began_at, packet.arrived_at)
        self._period.append(packet)
        if not self._ends_period(packet):
            return False

        period = [each for each in self._period if each.stands_alone or not each.is_key]
        self._period = []
        self._began_at = packet.arrived_at
        if not period:
            return True
        self._usual_bytes = max(each.content_bytes for each in period)
        try:
            return self._in_pictures(period) if packet.stands_alone else self._in_steps(period)
        except _UndecodableError:
            return True

    def _ends_period(self, packet: LivePacket) -> bool:
        """A slow sensor repeats its frames, so an even stride could meet only repeats."""
        if not packet.is_key and packet.content_bytes > _SPIKE * self._usual_bytes:
            return True
        seconds = packet.arrived_at - self._began_at
        is_odd_stride = all(len(self._period) % repeats for repeats in _REPEATS)
        return seconds >= (_MIN_PERIOD_SECONDS if is_odd_stride else _MAX_PERIOD_SECONDS)

    def _in_steps(self, period: Sequence[LivePacket]) -> bool:
        """The newest, not the largest: an encoder spends most on frames in which nothing is new."""
        newest = period[-1]
        change = self._levels(newest) - _GREY
        if self._is_broad(change):
            return True
        first = self._sharpness(change)
        faint = first >= _FAINT
        suspects = first >= _SUSPECT
        if self._faint_before is not None and self._faint_before.shape == faint.shape:
            suspects |= faint & self._faint_before
        self._faint_before = faint
        if not suspects.any():
            return False
        needed = np.maximum(_FAINT, _MIN_PAIR - first[suspects])
        apart = [each for each in period if abs(newest.seconds - each.seconds) >= _MIN_STEP_SECONDS]
        for packet in reversed(apart[-_MAX_STEPS:]):
            step = self._sharpness(self._levels(packet) - _GREY)
            if (step[suspects] >= needed).any():
                return True
        return False

    def _in_pictures(self, period: Sequence[LivePacket]) -> bool:
        newest = self._levels(period[-1])
        before = self._last_levels
        self._last_levels = newest
        if before is None or before.shape != newest.shape:
            return before is not None
        if self._is_broad(newest - before):
            return True
        suspects = self._largest(newest - before) >= _STRONG
        if not suspects.any():
            return False
        earlier = [self._levels(packet) for packet in period[-3::-2][:_MAX_STEPS]]
        steps = [self._largest(one - other) for one, other in pairwise([newest, *earlier])]
        hits = sum((step >= _MIN_PAIR / 2 for step in steps), np.zeros(suspects.shape, np.int16))
        return bool((suspects & (hits >= min(2, len(steps)))).any())

    def _is_broad(self, change: Levels) -> bool:
        return bool((self._largest(change) >= _STRONG).mean() > _MAX_STRONG_SHARE)

    def _largest(self, change: Levels) -> Levels:
        """Of each cell."""
        return _cell_maxima(self._shrinker.masked(np.abs(change)))

    def _levels(self, packet: LivePacket) -> Levels:
        picture = picture_alone(packet)
        if not picture:
            raise _UndecodableError
        return self._shrinker.levels(picture)

    def _sharpness(self, change: Levels) -> Levels:
        """Of each cell. Blocks that are predicted within their frame come out wrong, but smooth."""
        sharpness = np.zeros_like(change)
        around = change[:-2, 1:-1] + change[2:, 1:-1] + change[1:-1, :-2] + change[1:-1, 2:]
        sharpness[1:-1, 1:-1] = np.abs(change[1:-1, 1:-1] - (around >> 2))
        sharpest = _cell_maxima(self._shrinker.masked(sharpness))
        return np.maximum(sharpest, self._largest(change) // _SMOOTH_DISCOUNT)


class SceneMeter:
    """A meter of whether a picture differs from the last that did, however slowly it got there.

    Small places that have changed before, as a clock has, are left to the ``MotionProbe``.
    """

    def __init__(self, mask: Polygons) -> None:
        self._shrinker = _Shrinker(mask, _SCENE_PIXELS, _AREA, _MAX_SCENE_SCALE)
        self._reference: Levels | None = None
        self._restless: Cells = np.zeros((0, 0), np.bool_)

    def has_changed(self, picture: av.VideoFrame) -> bool:
        levels = self._shrinker.levels(picture)
        reference = self._reference
        if reference is None or reference.shape != levels.shape:
            self._reference = levels
            self._restless = np.zeros(levels.shape, np.bool_)
            return reference is not None

        change = self._shrinker.masked(np.abs(levels - reference)) * ~self._restless
        changed = change >= _MIN_PIXEL_CHANGE
        rows = change.reshape(-1, _AREA, change.shape[1]).sum(axis=1)
        areas = rows.reshape(len(rows), -1, _AREA).mean(axis=2) / _AREA
        if not changed.any() and areas.max() < _MIN_AREA_CHANGE:
            return False

        self._reference = levels
        self._restless |= _widened(changed)
        if self._restless.mean() > _MAX_CLOCK_SHARE:
            self._restless[:] = False
        return True


class _UndecodableError(Exception):
    """A packet that gives no picture by itself, and so proves no stillness."""


def _cell_maxima(levels: Levels) -> Levels:
    rows = levels.reshape(-1, _CELL, levels.shape[1]).max(axis=1)
    maxima: Levels = np.ascontiguousarray(rows.T).reshape(-1, _CELL, len(rows)).max(axis=1).T
    return maxima


def _widened(cells: Cells) -> Cells:
    padded = np.pad(cells, 1)
    rows = padded[:-2] | padded[1:-1] | padded[2:]
    return rows[:, :-2] | rows[:, 1:-1] | rows[:, 2:]
