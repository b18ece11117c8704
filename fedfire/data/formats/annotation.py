"""What a label file says of one image, in the same terms for every format."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Self, TypeAlias

from fedfire.data.media.close_ups import Corners
from fedfire.data.text_files import number, whole_number
from fedfire.data.vocabulary import Split

Size: TypeAlias = tuple[float, float]

SHARES: Size = (1, 1)


class Category(NamedTuple):
    """A class as the publisher calls it: by a name, a number or both."""

    name: str
    number: int | None = None

    @classmethod
    def written(cls, text: object) -> Self:
        own = whole_number(text)
        return cls(str(text).strip(), None) if own is None else cls("", own)

    def __str__(self) -> str:
        return repr(self.name) if self.name else str(self.number)


class Region(NamedTuple):
    """A box in a picture of ``size``. Without one, it is in the pixels of the image's file."""

    corners: Corners
    size: Size | None

    def shares(self, width: int, height: int) -> Corners | None:
        """None if nothing of it is in the image, or it was drawn before the image was turned."""
        if width != height and self.size == (height, width):
            return None
        sides = (self.size or (width, height)) * 2
        left, top, right, bottom = (
            round(min(max(at / side, 0.0), 1.0), 4)
            for at, side in zip(self.corners, sides, strict=True)
        )
        return (left, top, right, bottom) if left < right and top < bottom else None


class Mark(NamedTuple):
    category: Category
    region: Region | None = None


@dataclass(frozen=True)
class Annotation:
    """``marks`` are all the objects in the ``image``, so that none means no fire.

    If it ``is_tag``, they are names for the whole image instead, and each must be understood.
    ``categories`` are those that the file or its list of names declares. With a ``problem``,
    it gives no label. A format that ``omits_empty`` says nothing of an image without objects.
    """

    file: Path
    image: str
    marks: tuple[Mark, ...] = ()
    categories: frozenset[Category] = frozenset()
    is_tag: bool = False
    omits_empty: bool = False
    problem: str = ""
    line: int = 0
    source: str = ""
    split: Split | None = None


class DamagedLabelsError(Exception):
    """A file of labels cannot be read. The message says why."""


def size_of(width: object, height: object) -> Size | None:
    """Tools write zeros when they could not open the image."""
    across, down = number(width) or 0, number(height) or 0
    return (across, down) if across > 0 and down > 0 else None


def around(points: Iterable[object], size: Size | None) -> Region | None:
    """The box around x, y, x, y ...: two corners, or a polygon."""
    if not (values := _numbers(points)) or len(values) < 4 or len(values) % 2:
        return None
    across, down = values[::2], values[1::2]
    size = SHARES if max(values) <= 1 else size
    return Region((min(across), min(down), max(across), max(down)), size)


def spanning(box: Iterable[object], size: Size | None, *, centred: bool = False) -> Region | None:
    """From x, y, width and height, where x and y are the top left corner or the centre."""
    if len(values := _numbers(box)) != 4:
        return None
    x, y, width, height = values
    left, top = (x - width / 2, y - height / 2) if centred else (x, y)
    return Region((left, top, left + width, top + height), SHARES if max(values) <= 1 else size)


def _numbers(written: Iterable[object]) -> Sequence[float]:
    values = list(map(number, written))
    return [] if None in values else [value for value in values if value is not None]
