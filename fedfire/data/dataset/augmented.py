"""Recognises an exporter's augmented copies of one picture from their names."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise

from fedfire.data.dataset.scan import Found
from fedfire.data.text_files import folded
from fedfire.data.vocabulary import essence, label_named

_SUFFIX = r"(?:jpe?g|png|webp|bmp)"
_ROBOFLOW = re.compile(rf"(.+?)(?:(?:[._-]{_SUFFIX})+[._-]rf[._-]|\.rf\.).+")
_CHANGE = (
    r"(?:aug(?:ment(?:ed|ation)?)?|[hv]?flip(?:ped)?(?:[_-]?(?:h|v|lr|ud))?|mirror(?:ed)?"
    r"|rot(?:ated?|ation)?|blur(?:red)?|nois[ey]|bright(?:ness)?|contrast|crop(?:ped)?|shear(?:ed)?"
    r"|zoom(?:ed)?|copy)"
)
_AFTER = re.compile(rf"(.+?)(?:[._]{_SUFFIX})?[ ._-]+{_CHANGE}([ ._(-].*|\d.*)?")
_BEFORE = re.compile(rf"{_CHANGE}(?:[_-]?\d+(?=[_-].))?[_-]+(.+)")
_AUGMENTOR = re.compile(rf".+_original_(.+)\.{_SUFFIX}_[0-9a-f-]{{36}}")


def copy_pairs(images: Sequence[Found]) -> Iterator[tuple[int, int]]:
    """Index pairs that join the copies of each picture, and the picture itself.

    Flipped, turned or cropped, they no longer have the same perceptual hash.
    """
    copies: dict[tuple[str, str], list[int]] = defaultdict(list)
    plain = []
    for index, image in enumerate(images):
        name, source = folded(image.path.stem), f"source {image.source}"
        if exported := _ROBOFLOW.fullmatch(name):
            copies[source, name := exported[1]].append(index)
        original = _original(name)
        # A copy may lie in a folder of its own, and a crop may have lost its flames.
        for scope in (image.label, source):
            if original:
                copies[scope, original].append(index)
            else:
                plain.append(((scope, name), index))
    for key, index in plain:
        if key in copies:
            copies[key].append(index)
    for members in copies.values():
        yield from pairwise(members)


def _original(name: str) -> str | None:
    if match := _AUGMENTOR.fullmatch(name) or _BEFORE.fullmatch(name):
        return match[1]
    if not (match := _AFTER.fullmatch(name)):
        return None
    # In fire_aug_12, the number tells the picture. In 12_aug_1, it tells the copy.
    is_series = not re.search(r"\d", match[1]) and (label_named(match[1]) or not essence(match[1]))
    return match[1] + (match[2] or "") if is_series else match[1]
