"""A varied sample of the public images, without any scene of the clips that judge the starter."""

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from fedfire.data.dataset.duplicates import perceptual_hash
from fedfire.data.dataset.manifest import Entry
from fedfire.data.dataset.prepare import catalogue
from fedfire.data.media.images import read_image
from fedfire.data.media.video import decoded, opened
from tools.starter.clips import image_of

# By source and label. The other public sources lie in repositories that also hold test clips.
MAX_IMAGES = {
    ("dfs", "fire"): 350,
    ("indoor-yolo", "fire"): 200,
    ("indoor-fire-smoke", "fire"): 200,
    ("dfs", "no_fire"): 450,
    ("doordetect", "no_fire"): 200,
    ("houses", "no_fire"): 100,
    ("indoor-fire-smoke", "smoke"): 100,
    ("dfs", "smoke"): 70,
    ("deepquest", "smoke"): 220,
}
_MAX_PER_SCENE = 2
_VALIDATION_EVERY = 8
_SAME_FOOTAGE_BITS = 8  # More than between near duplicates, since a clip is compressed once more.


def photographs(folders: Sequence[Path], test_videos: Sequence[Path]) -> list[Entry]:
    """Each with its split, which is that of its scene."""
    images = sorted(catalogue(folders).images, key=lambda entry: entry.sha256)
    filmed = filmed_scenes(images, test_videos)
    first_of_scene = {entry.group: entry.sha256 for entry in reversed(images)}

    sample = []
    by_scene: Counter[tuple[int, str]] = Counter()
    by_source: Counter[tuple[str, str]] = Counter()
    for entry in images:
        source = (entry.source, entry.label)
        scene = (entry.group, entry.label)
        is_full = by_source[source] >= MAX_IMAGES.get(source, 0)
        if is_full or by_scene[scene] >= _MAX_PER_SCENE or entry.group in filmed:
            continue
        by_source[source] += 1
        by_scene[scene] += 1
        is_validation = int(first_of_scene[entry.group], 16) % _VALIDATION_EVERY == 0
        sample.append(
            entry.model_copy(update={"split": "validation" if is_validation else "train"})
        )
    return sample


def filmed_scenes(images: Sequence[Entry], videos: Sequence[Path]) -> set[int]:
    """The groups of the images that look like a frame of one of the videos."""
    frames = np.unique(np.fromiter(_frame_hashes(videos), np.uint64))
    filmed = set()
    for entry in images:
        image_hash = np.uint64(perceptual_hash(read_image(Path(entry.path)).convert("L")))
        if (np.bitwise_count(frames ^ image_hash) <= _SAME_FOOTAGE_BITS).any():
            filmed.add(entry.group)
    return filmed


def _frame_hashes(videos: Sequence[Path]) -> Iterator[int]:
    for video in videos:
        due = 0.0
        with opened(str(video), None, {}) as container:
            for picture, seconds in decoded(container):
                if seconds >= due:
                    due = seconds + 0.25
                    small = image_of(picture.reformat(64, 64, "rgb24", interpolation="AREA"))
                    yield perceptual_hash(small.convert("L"))
