"""What a label file says of one image, in the same terms for every format."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Self, TypeAlias

from fedfire.data.media.close_ups import Corners
from fedfire.data.text_files import number, whole_number
from fedfire.data.vocabulary import Split

Size: TypeAlias = tuple[float, float]

SHARES: Size = (1, 1)


class Category(NamedTuple):
    """A class as its publisher calls it: by a name, a number or both.

    In a taxonomy it has ``parents``, the outermost first.
    """

    name: str
    number: int | None = None
    parents: tuple[str, ...] = ()

    @classmethod
    def written(cls, text: object) -> Self:
        class_number = whole_number(text)
        if class_number is None:
            return cls(str(text).strip())
        return cls("", class_number)

    @property
    def full_name(self) -> str:
        return "/".join((*self.parents, self.name))

    def __str__(self) -> str:
        if self.parents:
            return f"{self.full_name!r} of a taxonomy"
        return repr(self.name) if self.number is None or self.name else str(self.number)


class Region(NamedTuple):
    """A box in a picture of ``size``. Without a size, it is in the pixels of the image's file."""

    corners: Corners
    size: Size | None

    def shares(self, width: int, height: int) -> Corners | None:
        """None if nothing of it is in the image, or it was drawn before the image was turned."""
        if width != height and self.size == (height, width):
            return None
        sides = (self.size or (width, height)) * 2
        left, top, right, bottom = (
            round(min(max(position / side, 0.0), 1.0), 4)
            for position, side in zip(self.corners, sides, strict=True)
        )
        return (left, top, right, bottom) if left < right and top < bottom else None


class Mark(NamedTuple):
    """One object in an image, or one name for the whole of it."""

    category: Category
    region: Region | None = None


@dataclass(frozen=True)
class Annotation:
    """What one ``file`` says of one ``image``. No ``marks`` at all mean no fire."""

    file: Path
    image: str = ""
    marks: tuple[Mark, ...] = ()
    problem: str = ""  # Why it gives no label.
    is_tag: bool = False  # The marks name the whole image, and not objects in it.
    is_sidecar: bool = False  # The file is about one image, and is named after it.
    omits_empty: bool = False  # The format says nothing of an image without objects.
    has_class_list: bool = False  # So a number without a name is not the only class.
    line: int = 0
    source: str = ""
    split: Split | None = None

    @property
    def collection(self) -> Path:
        """What holds it and its fellows: a file, or a folder of sidecars."""
        return self.file.parent if self.is_sidecar else self.file

    @property
    def place(self) -> str:
        return f"line {self.line} of {self.file.name}" if self.line else self.file.name


def size_of(width: object, height: object) -> Size | None:
    """Tools write zeros when they could not open the image."""
    size = (number(width) or 0, number(height) or 0)
    return size if min(size) > 0 else None


def around(points: Iterable[object], size: Size | None) -> Region | None:
    """The box around x, y, x, y ...: two corners, or a polygon."""
    values = _numbers(points)
    if len(values) < 4 or len(values) % 2:
        return None
    across = values[::2]
    down = values[1::2]
    corners = (min(across), min(down), max(across), max(down))
    return Region(corners, SHARES if max(values) <= 1 else size)


def spanning(box: Iterable[object], size: Size | None, *, centred: bool = False) -> Region | None:
    """The box of x, y, width and height, where x and y are its top left corner or its centre."""
    values = _numbers(box)
    if len(values) != 4:
        return None
    left, top, width, height = values
    if centred:
        left -= width / 2
        top -= height / 2
    return Region((left, top, left + width, top + height), SHARES if max(values) <= 1 else size)


def _numbers(written: Iterable[object]) -> list[float]:
    """All of them, or none if one is no number."""
    values = []
    for text in written:
        value = number(text)
        if value is None:
            return []
        values.append(value)
    return values
