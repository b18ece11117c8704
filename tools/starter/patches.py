"""What the motion network learns from: patches of flames and decoys, and ordinary windows."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

import numpy as np
from av.video.reformatter import VideoReformatter
from numpy.typing import NDArray
from PIL import Image, ImageFilter

from fedfire.core.arrays import Pixels
from fedfire.core.determinism import stream
from fedfire.core.progress import track
from fedfire.data.media.box import Box
from fedfire.model.motion.maps import COARSE, Map, coarse
from fedfire.model.motion.network import MARGIN, maps_of
from fedfire.model.motion.restless import CELL, Area, restless_areas
from fedfire.model.motion.window import MAX_FRAMES, MIN_FRAMES, grey_frame
from tools.starter.clips import Clip, is_warm
from tools.starter.composites import Mosaic

Random: TypeAlias = np.random.Generator
Targets: TypeAlias = NDArray[np.int8]

CELLS = 5  # A patch's side.
FLAME = 1
NO_FLAME = 0
UNKNOWN = -1

_PATCH = CELLS * CELL + 2 * MARGIN
_MIN_COARSE_PIXELS = 7
_MIN_ACTIVITY = 30 * 100  # A step of 1.5 grey levels, at a brightness of 100.
_WINDOWS_A_FIRE = 48
_MAX_FIRE_SECONDS = 20
_MAX_ORDINARY_SECONDS = 60
_WINDOWS_A_SMALL_REPOSITORY = 5  # Times its seconds, to the power below.
_REPOSITORY_POWER = 0.6


class Patch(NamedTuple):
    """A square piece of motion maps, with what each of its cells shows."""

    maps: Pixels
    targets: Targets


@dataclass
class Lessons:
    """All that some footage teaches. ``ordinary`` has whole maps, which are yet to be mined."""

    flames: list[Patch] = field(default_factory=list)
    decoys: list[Patch] = field(default_factory=list)
    real_flames: list[Patch] = field(default_factory=list)
    ordinary: list[Pixels] = field(default_factory=list)


def lessons_of(clips: Sequence[Clip], mosaics: Sequence[Mosaic] = ()) -> Lessons:
    random = stream("lessons", len(clips))
    lessons = Lessons()
    for mosaic in track(mosaics, "Cutting composites", len(mosaics)):
        _cut_mosaic(mosaic, lessons, random)
    fires = [clip for clip in clips if clip.label == "fire"]
    for clip in track(fires, "Cutting fires", len(fires)):
        lessons.real_flames += _real_flames(clip, random)
    lessons.ordinary += _ordinary_maps([clip for clip in clips if clip.label == "none"], random)
    return lessons


def cut(maps: Pixels, targets: Targets, row: int, column: int) -> Patch:
    """Around that cell, of maps that have their margin."""
    top = min(max(row - CELLS // 2, 0), targets.shape[0] - CELLS)
    left = min(max(column - CELLS // 2, 0), targets.shape[1] - CELLS)
    return Patch(
        maps[:, top * CELL :, left * CELL :][:, :_PATCH, :_PATCH].copy(),
        targets[top:, left:][:CELLS, :CELLS].copy(),
    )


def _cut_mosaic(mosaic: Mosaic, lessons: Lessons, random: Random) -> None:
    frames = _grey_frames(mosaic.clip, _MAX_FIRE_SECONDS)
    for _ in range(2):
        window = _degraded(_drawn_window(frames, random), random, overexposed=0.1)
        for scale, scaled in ((1, window), (COARSE, coarse(window))):
            maps = _whole_maps(scaled)
            targets = _targets(maps, mosaic.flames, scale)
            for box in mosaic.flames:
                cells = np.argwhere(_cells_of(box, targets.shape) & (targets == FLAME))
                if len(cells):
                    centre = random.choice(cells) + random.integers(-1, 2, 2)
                    lessons.flames.append(cut(maps, targets, *centre))
            for box in mosaic.decoys if scale == 1 else mosaic.decoys[:2]:
                x, y = box.centre
                row = int(y * targets.shape[0])
                lessons.decoys.append(cut(maps, targets, row, int(x * targets.shape[1])))


def _targets(maps: Pixels, flames: Sequence[Box], scale: int) -> Targets:
    """A flame's cells are the bright ones that flicker most. The others around are unknown."""
    activity = _activity(maps)
    targets = np.full(activity.shape, NO_FLAME, np.int8)
    for box in flames:
        targets[_cells_of(box, targets.shape, margin=3)] = UNKNOWN
    for box in flames:
        pixels = (box.bottom - box.top) * len(activity) * CELL
        inside = _cells_of(box, targets.shape, margin=1)
        peak = activity[inside].max()
        if peak >= _MIN_ACTIVITY and (scale == 1 or pixels >= _MIN_COARSE_PIXELS):
            targets[inside & (activity >= 0.6 * peak)] = FLAME
    return targets


def _real_flames(clip: Clip, random: Random) -> Iterator[Patch]:
    """At many distances and exposures. Where no box says where they are, their colour does."""
    frames = _grey_and_hot_frames(clip)
    for _ in range(_WINDOWS_A_FIRE if len(frames) >= MIN_FRAMES else 0):
        distance = int(random.choice([1, 2, 3, 3, 4, 6]))
        both = _drawn_window(frames, random)
        window = _degraded(_shrunk(both[:, 0], distance), random, overexposed=0.6)
        if min(window.shape[1:]) < CELLS * CELL:
            continue
        maps = _whole_maps(window)
        is_hot = both[:, 1].sum(axis=0, dtype=np.uint8) >= len(both) / 3
        hot_pixels = _shrunk(is_hot[None] * np.uint8(255), distance)[0]
        activity = _activity(maps) * (_cell_maxima(hot_pixels) > 0)
        if activity.max() < _MIN_ACTIVITY:
            continue
        is_flame = activity >= 0.6 * activity.max()
        targets = np.where(is_flame, FLAME, UNKNOWN).astype(np.int8)
        for _ in range(2):
            centre = random.choice(np.argwhere(is_flame)) + random.integers(-1, 2, 2)
            yield cut(maps, targets, *centre)


def _grey_and_hot_frames(clip: Clip) -> Pixels:
    """Of shape (frames, 2, height, width)."""
    grey_converter = VideoReformatter()
    colour_converter = VideoReformatter()
    frames = []
    for picture, _ in clip.pictures(clip.onset, clip.onset + _MAX_FIRE_SECONDS, 10):
        grey = grey_frame(picture, grey_converter)
        if clip.box:
            is_hot = _cells_of(clip.box, grey.shape)
        else:
            turns = picture.rotation // 90
            height, width = np.rot90(grey, -turns).shape
            colours = colour_converter.reformat(picture, width, height, "rgb24", threads=1)
            is_hot = is_warm(np.rot90(colours.to_ndarray(), turns))
        frames.append(np.stack([grey, is_hot]))
    return np.array(frames, np.uint8)


def _ordinary_maps(clips: Sequence[Clip], random: Random) -> Iterator[Pixels]:
    """What is restless in a window a second, at both scales; in fewer of a large repository."""
    seconds: Counter[str] = Counter()
    for clip in clips:
        seconds[clip.repository] += max(1, round(clip.seconds))
    for clip in track(clips, "Ordinary footage", len(clips)):
        rate = _WINDOWS_A_SMALL_REPOSITORY * seconds[clip.repository] ** (_REPOSITORY_POWER - 1)
        wanted = random.poisson(min(1, rate) * min(clip.seconds, _MAX_ORDINARY_SECONDS))
        frames = _grey_frames(clip, _MAX_ORDINARY_SECONDS) if wanted else np.empty(0, np.uint8)
        for _ in range(min(wanted, len(frames) // MIN_FRAMES)):
            window = _degraded(_drawn_window(frames, random), random, overexposed=0.35)
            for scaled in (window, coarse(window)):
                areas = filter(_holds_a_patch, restless_areas(scaled))
                yield from (maps_of(scaled, area) for area in areas)


def _holds_a_patch(area: Area) -> bool:
    return all(cells.stop - cells.start >= CELLS for cells in area)


def _degraded(window: Pixels, random: Random, *, overexposed: float) -> Pixels:
    """That share is overexposed, and some tremble. Flames and rooms alike, or it would be a cue."""
    if random.random() < overexposed:
        window = _overexposed(window, random)
    if random.random() < 0.2:
        window = _trembling(window, random)
    return window


def _overexposed(window: Pixels, random: Random) -> Pixels:
    """What is bright burns out, and its excess blooms."""
    levels = np.arange(256)
    knee = random.uniform(70, 170)
    exposed = levels + random.uniform(0.5, 4) * np.maximum(levels - knee, 0)
    clipped = np.minimum(exposed, 255).astype(np.uint8)
    excess = np.clip((exposed - 255) * random.uniform(0, 1), 0, 255).astype(np.uint8)
    blur = ImageFilter.BoxBlur(random.uniform(1, 5))
    halos = np.array([Image.fromarray(frame).filter(blur) for frame in excess[window]])
    burnt: Pixels = clipped[window]
    burnt += np.minimum(halos, 255 - burnt)
    return burnt


def _trembling(window: Pixels, random: Random) -> Pixels:
    """By less than a pixel, as on a bracket in a draught."""
    amplitude = random.uniform(0.2, 1)
    frames = window.astype(np.float32)
    for frame in frames:
        for axis, shift in enumerate(random.uniform(0, amplitude, 2).astype(np.float32)):
            frame += shift * (np.roll(frame, 1, axis) - frame)
    return frames.astype(np.uint8)


def _shrunk(frames: Pixels, factor: int) -> Pixels:
    """And cut to whole cells."""
    small = np.array([Image.fromarray(frame).reduce(factor) for frame in frames])
    _, height, width = small.shape
    return small[:, : height - height % CELL, : width - width % CELL]


def _whole_maps(frames: Pixels) -> Pixels:
    _, height, width = frames.shape
    return maps_of(frames, (slice(0, height // CELL), slice(0, width // CELL)))


def _activity(maps: Pixels) -> NDArray[np.float32]:
    inner = maps[:, MARGIN:-MARGIN, MARGIN:-MARGIN]
    return _cell_maxima(inner[Map.STEADY_STEP].astype(np.float32) * inner[Map.BRIGHTEST])


def _cell_maxima(values: NDArray[np.generic]) -> NDArray[np.float32]:
    rows = values.reshape(-1, CELL, values.shape[1]).max(axis=1)
    return np.asarray(rows.reshape(len(rows), -1, CELL).max(axis=2), np.float32)


def _cells_of(box: Box, shape: tuple[int, ...], margin: int = 0) -> NDArray[np.bool_]:
    left, top, right, bottom = np.multiply(box, shape[::-1] * 2)
    cells = np.zeros(shape, np.bool_)
    rows = slice(max(0, min(int(top), shape[0] - 1) - margin), int(bottom) + 1 + margin)
    columns = slice(max(0, min(int(left), shape[1] - 1) - margin), int(right) + 1 + margin)
    cells[rows, columns] = True
    return cells


def _grey_frames(clip: Clip, seconds: float) -> Pixels:
    converter = VideoReformatter()
    frames = [grey_frame(picture, converter) for picture, _ in clip.pictures(0, seconds, 10)]
    return np.array([frame for frame in frames if frame.shape == frames[0].shape], np.uint8)


def _drawn_window(frames: Pixels, random: Random) -> Pixels:
    """Mostly a full one. Some are short, as at a start, and some are of a slow camera."""
    stride = int(random.choice([1, 1, 1, 1, 2, 2, 4]))
    stride = min(stride, len(frames) // MIN_FRAMES)
    count = MAX_FRAMES if random.random() < 0.8 else random.integers(MIN_FRAMES, MAX_FRAMES)
    count = min(count, 26 // stride + 1, len(frames) // stride)
    first = random.integers(len(frames) - (count - 1) * stride)
    return frames[first::stride][:count]
