"""Finds the images that share a scene with a clip, and so must not be trained on."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import av
import numpy as np
from PIL import Image

from fedfire.data.dataset.duplicates import perceptual_hash
from fedfire.data.dataset.manifest import Entry
from fedfire.data.media.images import read_image

SAME_FOOTAGE_BITS = 8  # More than between near duplicates, since a clip is compressed once more.


def filmed_groups(images: Iterable[Entry], folders: Iterable[Path]) -> set[int]:
    """The groups with an image that looks like a frame of an MP4 file in these folders."""
    frame_hashes = np.unique(np.fromiter(_frame_hashes(folders), np.uint64))

    def is_in_a_clip(entry: Entry) -> bool:
        image_hash = np.uint64(perceptual_hash(read_image(Path(entry.path)).convert("L")))
        return bool((np.bitwise_count(frame_hashes ^ image_hash) <= SAME_FOOTAGE_BITS).any())

    return {entry.group for entry in images if is_in_a_clip(entry)}


def _frame_hashes(folders: Iterable[Path]) -> Iterator[int]:
    clips = [clip for folder in folders for clip in folder.rglob("*.mp4")]
    for clip in clips:
        with av.open(clip) as video:
            for frame in video.decode(video=0):
                thumbnail = Image.fromarray(
                    frame.to_ndarray(width=64, height=64, format="rgb24", interpolation="AREA")
                )
                yield perceptual_hash(thumbnail.convert("L"))
