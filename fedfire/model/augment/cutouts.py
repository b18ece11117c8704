"""The flames, and the harmless warm things, that sites lay into their own frames."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from hashlib import sha256
from itertools import compress, islice
from pathlib import Path
from typing import Self, TypeAlias

import numpy as np
from PIL import Image

from fedfire.core.arrays import Vector
from fedfire.core.storage import Record, damaged, pack_tensors, read_tensors
from fedfire.data.dataset.manifest import Entry
from fedfire.data.media.box import Box
from fedfire.data.media.images import NEUTRAL, read_image
from fedfire.data.vocabulary import Label
from fedfire.model.augment.flames import MAX_FLAME_SIDE, cut_flame, swayed, synthetic_flame

Clearness: TypeAlias = Callable[[Sequence[Entry]], Vector]

_MAX_FLAMES = 200
_MAX_HARMLESS = 60
_MAX_PIECE_SIDE = 96
_MARGIN = 0.1
_MIN_HOT_SHARE = 0.06
_MAX_HOT_SHARE = 0.7


@dataclass(frozen=True)
class Cutouts:
    """The pieces that a site lays into its frames, as RGBA pictures."""

    flames: Sequence[Image.Image]
    harmless: Sequence[Image.Image]

    @classmethod
    def of(cls, public: Sequence[Entry], clearness: Clearness | None = None) -> Self:
        """Flames with a box come first. Many of the others are cut badly.

        With a model's opinion of those, the clearer half is kept.
        """
        ordered = sorted(public, key=lambda entry: (not _flame_boxes(entry), entry.sha256))
        flames = dict(islice(_pieces(ordered, "fire"), _MAX_FLAMES))
        harmless = dict(islice(_pieces(ordered, "no_fire"), _MAX_HARMLESS))

        unboxed = [entry for entry in flames if not _flame_boxes(entry)]
        if clearness and unboxed:
            scores = clearness(unboxed)
            for entry in compress(unboxed, scores < np.median(scores)):
                del flames[entry]
        return cls(list(flames.values()), list(harmless.values()))

    @cached_property
    def flames_or_synthetic(self) -> Sequence[Image.Image]:
        return self.flames or synthetic_flame()

    @cached_property
    def digest(self) -> str:
        return sha256(self.pack()).hexdigest()

    def pack(self) -> bytes:
        kinds = {"flame": self.flames, "harmless": self.harmless}
        tensors = {
            f"{kind}/{number:03}": np.asarray(piece)
            for kind, pieces in kinds.items()
            for number, piece in enumerate(pieces)
        }
        return pack_tensors(Record(), tensors)

    @classmethod
    def read(cls, path: Path) -> Self:
        _, tensors = read_tensors(path, Record)
        flames = []
        harmless = []
        for name, pixels in sorted(tensors.items()):
            if pixels.dtype.name != "uint8" or pixels.shape[2:] != (4,) or not pixels.size:
                raise damaged(path, "it holds something that is no picture")
            if name.startswith("flame/"):
                flames.append(Image.fromarray(pixels))
            elif name.startswith("harmless/"):
                harmless.append(Image.fromarray(pixels))
        return cls(flames, harmless)


def piece_of(image: Image.Image, *, is_flame: bool) -> Image.Image | None:
    """Cutting by colour also gives hands and lit walls. A flame has a yellow core, and an edge."""
    small = image.copy()
    small.thumbnail((MAX_FLAME_SIDE, MAX_FLAME_SIDE))
    cut = cut_flame([np.asarray(small)])
    if not cut:
        return None

    piece = swayed(cut[0], 0)
    if not is_flame:  # Cut by its colour, a lamp would have the outline of a flame.
        return oval(piece)
    red, green, _, alpha = np.moveaxis(np.asarray(piece), 2, 0)
    hot_share = np.mean((red >= 240) & (green >= 190) & (alpha >= 128))
    return piece if _MIN_HOT_SHARE <= hot_share <= _MAX_HOT_SHARE else None


def flame_alone(image: Image.Image) -> Image.Image:
    """Its flame on a plain ground, as large as in a close-up."""
    piece = piece_of(image, is_flame=True) or Image.new("RGBA", (1, 1))
    side = 2 * max(piece.size)
    ground = Image.new("RGB", (side, side), NEUTRAL)
    ground.paste(piece, ((side - piece.width) // 2, (side - piece.height) // 2), piece)
    return ground


def oval(picture: Image.Image) -> Image.Image:
    """The picture, transparent outside the ellipse that fits it."""
    outline = Image.radial_gradient("L").point(lambda radius: 8 * (180 - radius))
    piece = picture.convert("RGBA")
    piece.putalpha(outline.resize(picture.size))
    return piece


def _flame_boxes(entry: Entry) -> list[Box]:
    """Largest first, with a margin, since a tight box cuts off the glow and the tips."""
    boxes = []
    for annotation in entry.boxes:
        if annotation.label != "fire":
            continue
        left, top, right, bottom = annotation.corners
        x = _MARGIN * (right - left)
        y = _MARGIN * (bottom - top)
        boxes.append(Box(max(left - x, 0), max(top - y, 0), min(right + x, 1), min(bottom + y, 1)))
    return sorted(boxes, key=lambda box: -(box.right - box.left) * (box.bottom - box.top))


def _pieces(entries: Iterable[Entry], label: Label) -> Iterator[tuple[Entry, Image.Image]]:
    """A piece from each image with that label, if one can be cut from it."""
    for entry in entries:
        if entry.label != label:
            continue
        image = read_image(Path(entry.path))
        pixels = np.asarray(image)
        views = [Image.fromarray(box.crop(pixels)) for box in _flame_boxes(entry)] or [image]
        pieces = (piece_of(view, is_flame=label == "fire") for view in views)
        piece = next(filter(None, pieces), None)
        if piece:
            piece.thumbnail((_MAX_PIECE_SIDE, _MAX_PIECE_SIDE))
            yield entry, piece
