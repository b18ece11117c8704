"""Recognises an exporter's augmented copies of one picture from their names."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise

from fedfire.data.scan import Found
from fedfire.data.text_files import folded

_SUFFIX = r"(?:jpe?g|png|webp|bmp)"
_ROBOFLOW = re.compile(
    rf"(.+?)(?:[_-]{_SUFFIX})*[._-]rf[._-][0-9a-z]{{6,}}.*|(.+?)(?:_{_SUFFIX})?\.rf\..+"
)
_CHANGE = (
    r"(?:aug(?:ment(?:ed|ation)?)?|[hv]?flip(?:ped)?(?:[_-]?(?:h|v|lr|ud))?|mirror(?:ed)?"
    r"|rot(?:ated?|ation)?|blur(?:red)?|nois[ey]|bright(?:ness)?|contrast|crop(?:ped)?|shear(?:ed)?"
    r"|zoom(?:ed)?|copy)"
)
_AFTER = re.compile(rf"(.+?)(?:[._]{_SUFFIX})?[ ._-]+{_CHANGE}(?:[ ._(-].*|\d.*)?")
_BEFORE = re.compile(rf"{_CHANGE}(?:[_-]?\d+(?=[_-].))?[_-]+(.+)")
_AUGMENTOR = re.compile(rf".+_original_(.+)\.{_SUFFIX}_[0-9a-f-]{{36}}")


def copy_pairs(images: Sequence[Found]) -> Iterator[tuple[int, int]]:
    """Index pairs that join the copies of each picture, and the picture itself.

    Flipped, turned or cropped, they no longer have the same perceptual hash.
    """
    copies: dict[tuple[str, str], list[int]] = defaultdict(list)
    plain = []
    for index, image in enumerate(images):
        name = folded(image.path.stem)
        if exported := _ROBOFLOW.fullmatch(name):
            name = exported[1] or exported[2]
            # A crop may have lost its flames, and so have another label.
            copies[f"source {image.source}", name].append(index)
        keys = [(image.label, name), (f"source {image.source}", name)]
        if (
            changed := _AUGMENTOR.fullmatch(name)
            or _AFTER.fullmatch(name)
            or _BEFORE.fullmatch(name)
        ):
            for scope, _ in keys:
                copies[scope, changed[1]].append(index)
        else:
            plain += [(key, index) for key in keys]
    for key, index in plain:
        if key in copies:
            copies[key].append(index)
    for members in copies.values():
        yield from pairwise(members)
