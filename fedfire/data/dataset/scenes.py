"""Groups the images that show one scene, and so must share a split.

Those are near duplicates, frames of one video, and an exporter's augmented copies.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple, TypeAlias

import numpy as np

from fedfire.data.dataset.duplicates import near_pairs
from fedfire.data.dataset.scan import Found
from fedfire.data.text_files import folded
from fedfire.data.vocabulary import essence, split_named

Pair: TypeAlias = tuple[int, int]  # Of indices.

ALIKE_BITS = 18  # Unrelated images differ in 32 of the 64 bits, give or take 4.
NEIGHBOURS = 3
MIN_ALIKE_SHARE_OF_A_VIDEO = 1 / 3
MAX_CLASS_SHARE_OF_A_VIDEO = 0.2

# What cameras and data sets call any picture, so that one series mixes many scenes.
_CAMERA_WORD = re.compile(r"|dsc[fn]?|pxl|p|screenshot|download|small|middle|large|other|scene")
_CLASS_WORD = re.compile(
    r"(with|has)?(fires?|flames?)(and)?(smoke)?|smoke(and)?(fire|flames?)|pos(itives?)?"
    r"|(with|has|only)?smokes?(only)?|(no|non|not|without)(fires?|flames?|smoke)"
    r"|normal|neutral|neg(atives?)?|default|none|background|safe"
)

_EXPORT_SUFFIX = re.compile(r"(_(jpe?g|png|webp|bmp))?\.rf\.[0-9a-f]+|--\d+$")
_NUMBERED = re.compile(r"(.*?)[\W_]*(\d+)[\W_]*")
_VIDEO_FILE = re.compile(r".+[._](mp4|avi|mov|mkv|webm|mpg|wmv)|.*[^\W_][\W_]*frames?")

_SUFFIX = r"(?:jpe?g|png|webp|bmp)"
_CHANGE = (
    r"(?:aug(?:ment(?:ed|ation)?)?|[hv]?flip(?:ped)?(?:[_-]?(?:h|v|lr|ud))?|mirror(?:ed)?"
    r"|rot(?:ated?|ation)?|blur(?:red)?|nois[ey]|bright(?:ness)?|contrast|crop(?:ped)?|shear(?:ed)?"
    r"|zoom(?:ed)?|copy)"
)
_ROBOFLOW_COPY = re.compile(rf"(.+?)(?:(?:[._-]{_SUFFIX})+[._-]rf[._-]|\.rf\.).+")
_AUGMENTOR_COPY = re.compile(rf".+_original_(.+)\.{_SUFFIX}_[0-9a-f-]{{36}}")
_CHANGE_FIRST = re.compile(rf"{_CHANGE}(?:[_-]?\d+(?=[_-].))?[_-]+(.+)")
_CHANGE_LAST = re.compile(rf"(.+?)(?:[._]{_SUFFIX})?[ ._-]+{_CHANGE}([ ._(-].*|\d.*)?")


class Scenes(NamedTuple):
    """How some images fall into groups."""

    groups: list[int]  # For each image, the lowest index in its group.
    near_duplicates: int
    conflicts: list[Pair]  # An image, and an earlier one of another class that it looks like.


def find_scenes(images: Sequence[Found], hashes: Sequence[int]) -> Scenes:
    conflicts: dict[int, int] = {}

    def noting_conflicts(pairs: Iterable[Pair]) -> Iterator[Pair]:
        for one, other in pairs:
            if images[one].label != images[other].label:
                conflicts.setdefault(max(one, other), min(one, other))
            yield one, other

    duplicates = connected_groups(len(images), noting_conflicts(duplicate_pairs(hashes)))
    pairs = [*enumerate(duplicates), *_frame_pairs(images, hashes), *_copy_pairs(images)]
    return Scenes(
        groups=connected_groups(len(images), pairs),
        near_duplicates=len(images) - len(set(duplicates)),
        conflicts=sorted(conflicts.items()),
    )


def connected_groups(count: int, pairs: Iterable[Pair]) -> list[int]:
    """For each of ``count`` items, the lowest index that the pairs connect it to."""
    parent = list(range(count))

    def root(item: int) -> int:
        while parent[item] != item:
            parent[item] = parent[parent[item]]
            item = parent[item]
        return item

    for one, other in pairs:
        low, high = sorted((root(one), root(other)))
        parent[high] = low
    return [root(item) for item in range(count)]


def duplicate_pairs(hashes: Sequence[int]) -> Iterator[Pair]:
    for ones, others in near_pairs(np.array(hashes, dtype=np.uint64)):
        yield from zip(ones.tolist(), others.tolist(), strict=True)


# Frames of one video


def _frame_pairs(images: Sequence[Found], hashes: Sequence[int]) -> Iterator[Pair]:
    """Pairs that join the frames of each video.

    A numbered series is one video if its name says so (``hall_mp4-12``, ``hall_frame_12``),
    or if it has a title (``KitchenTest12``, ``fire/kitchen/12``) and either looks like
    footage or is too short to be a whole collection's naming scheme. In any other series,
    neighbours are joined when they look alike.
    """

    def are_alike(pair: Pair) -> bool:
        return (hashes[pair[0]] ^ hashes[pair[1]]).bit_count() <= ALIKE_BITS

    class_sizes = Counter(image.label for image in images)
    for (title, _), frames in _series(images).items():
        steps = list(pairwise(frames))
        is_footage = sum(map(are_alike, steps)) >= MIN_ALIKE_SHARE_OF_A_VIDEO * len(steps)
        is_short = len(frames) <= MAX_CLASS_SHARE_OF_A_VIDEO * class_sizes[images[frames[0]].label]
        if _VIDEO_FILE.fullmatch(title) or (_is_title(title) and (is_footage or is_short)):
            yield from steps
            continue
        for gap in range(1, NEIGHBOURS + 1):
            yield from filter(are_alike, zip(frames, frames[gap:], strict=False))


def _series(images: Sequence[Found]) -> dict[tuple[str, str], list[int]]:
    """The images of each title and source, in the order of their numbers."""
    numbered = defaultdict(list)
    for index, image in enumerate(images):
        match = _NUMBERED.fullmatch(_EXPORT_SUFFIX.sub("", image.path.stem.casefold()))
        if not match:
            continue
        title = match[1]
        folder = image.path.parent.name
        if _is_title(title) or _VIDEO_FILE.fullmatch(title):
            key = (title, "")  # Data sets copy from each other, so a title spans sources.
        elif folder != image.source and _is_title(folder):
            key = (folder.casefold(), image.source)
        else:
            key = (title, image.source)
        numbered[key].append((int(match[2]), index))
    return {key: [index for _, index in sorted(frames)] for key, frames in numbered.items()}


def _is_title(name: str) -> bool:
    word = essence(name)
    return not (_CAMERA_WORD.fullmatch(word) or _CLASS_WORD.fullmatch(word) or split_named(name))


# Augmented copies


def _copy_pairs(images: Sequence[Found]) -> Iterator[Pair]:
    """Pairs that join the copies of each picture, and the picture itself.

    Flipped, turned or cropped, they no longer have the same perceptual hash.
    """
    copies: dict[tuple[str, str], list[int]] = defaultdict(list)
    originals = []
    for index, image in enumerate(images):
        name = folded(image.path.stem)
        source = f"source {image.source}"
        exported = _ROBOFLOW_COPY.fullmatch(name)
        if exported:
            name = exported[1]
            copies[source, name].append(index)

        original = _original_name(name)
        # A copy may lie in a folder of its own, and a crop may have lost its flames.
        for scope in (image.label, source):
            if original:
                copies[scope, original].append(index)
            else:
                originals.append(((scope, name), index))

    for key, index in originals:
        if key in copies:
            copies[key].append(index)
    for members in copies.values():
        yield from pairwise(members)


def _original_name(name: str) -> str | None:
    match = _AUGMENTOR_COPY.fullmatch(name) or _CHANGE_FIRST.fullmatch(name)
    if match:
        return match[1]
    match = _CHANGE_LAST.fullmatch(name)
    if not match:
        return None
    # In fire_aug_12, the number tells the picture. In 12_aug_1, it tells the copy.
    start, rest = match.groups("")
    word = essence(start)
    is_series = not re.search(r"\d", start) and (not word or _CLASS_WORD.fullmatch(word))
    return start + rest if is_series else start
