"""Recognises frames of one video from their names and their looks."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise

from fedfire.data.dataset.scan import Found
from fedfire.data.vocabulary import essence, label_named, split_named

# Unrelated images differ in 32 of the 64 bits, give or take 4.
_ALIKE_BITS = 18
_NEIGHBOURS = 3
_ALIKE_SHARE_OF_A_VIDEO = 1 / 3
_LARGEST_SHARE_OF_A_TITLE = 0.2

_COPY_SUFFIX = re.compile(r"(_(jpe?g|png|webp|bmp))?\.rf\.[0-9a-f]+|--\d+$")
_NUMBERED = re.compile(r"(.*?)[\W_]*(\d+)[\W_]*")
_VIDEO_FILE = re.compile(r".+[._](mp4|avi|mov|mkv|webm|mpg|wmv)|.*[^\W_][\W_]*frames?")
# What cameras and data sets call any picture, so that one series mixes many scenes.
_GENERIC = re.compile(r"|dsc[fn]?|pxl|p|screenshot|download|small|middle|large|other|scene")


def frame_pairs(images: Sequence[Found], hashes: Sequence[int]) -> Iterator[tuple[int, int]]:
    """Index pairs that join the frames of each video.

    A numbered series is one video if its name says so (``hall_mp4-12``, ``hall_frame_12``),
    or if it has a title (``KitchenTest12``, ``fire/kitchen/12``) and either looks like
    footage or is too short to be a whole collection's naming scheme. In any other series,
    neighbours are joined when they look alike.
    """

    def alike(one: int, other: int) -> bool:
        return (hashes[one] ^ hashes[other]).bit_count() <= _ALIKE_BITS

    class_sizes = Counter(image.label for image in images)
    for (title, _), frames in _series(images).items():
        steps = list(pairwise(frames))
        footage = sum(alike(*step) for step in steps) >= _ALIKE_SHARE_OF_A_VIDEO * len(steps)
        short = len(frames) <= _LARGEST_SHARE_OF_A_TITLE * class_sizes[images[frames[0]].label]
        if _VIDEO_FILE.fullmatch(title) or (_is_title(title) and (footage or short)):
            yield from steps
        else:
            for gap in range(1, _NEIGHBOURS + 1):
                yield from (
                    pair for pair in zip(frames, frames[gap:], strict=False) if alike(*pair)
                )


def _series(images: Sequence[Found]) -> dict[tuple[str, str], list[int]]:
    numbered = defaultdict(list)
    for index, image in enumerate(images):
        match = _NUMBERED.fullmatch(_COPY_SUFFIX.sub("", image.path.stem.casefold()))
        if not match:
            continue
        title, folder = match[1], image.path.parent
        if _is_title(title) or _VIDEO_FILE.fullmatch(title):
            key = (title, "")  # Data sets copy from each other, so a title spans sources.
        elif folder.name != image.source and _is_title(folder.name):
            key = (folder.name.casefold(), image.source)
        else:
            key = (title, image.source)
        numbered[key].append((int(match[2]), index))
    return {key: [index for _, index in sorted(frames)] for key, frames in numbered.items()}


def _is_title(name: str) -> bool:
    return not (_GENERIC.fullmatch(essence(name)) or label_named(name) or split_named(name))
