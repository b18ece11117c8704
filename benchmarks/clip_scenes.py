"""Finds the images that share a scene with a clip, and so must not be trained on."""

from pathlib import Path

import av
import numpy as np

from fedfire.data.dataset.duplicates import perceptual_hash
from fedfire.data.media.images import read_image

SAME_FOOTAGE_BITS = 8  # More than between near duplicates, since a clip is compressed once more.


def filmed_groups(images, folders):
    """``folders`` hold MP4 files."""
    frames = np.unique(np.fromiter(_frame_hashes(folders), np.uint64))

    def is_in_a_clip(entry):
        own = np.uint64(perceptual_hash(read_image(Path(entry.path)).convert("L")))
        return (np.bitwise_count(frames ^ own) <= SAME_FOOTAGE_BITS).any()

    return {entry.group for entry in images if is_in_a_clip(entry)}


def _frame_hashes(folders):
    for clip in (clip for folder in folders for clip in folder.rglob("*.mp4")):
        with av.open(clip) as video:
            for frame in video.decode(video=0):
                yield perceptual_hash(
                    frame.to_image(width=64, height=64, interpolation="AREA").convert("L")
                )
