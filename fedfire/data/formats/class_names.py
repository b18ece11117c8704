"""The classes that the user has named, and the refusal of those that nobody has."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple, Self, TypeAlias, TypedDict

from fedfire.core.errors import FedfireError
from fedfire.data.formats.annotation import Category
from fedfire.data.text_files import whole_number
from fedfire.data.vocabulary import FormatName, Label, Unlabelled, class_key

Classes: TypeAlias = int | str | Sequence[int | str] | None

CLASS_OPTIONS = "--fire-class, --smoke-class or --no-fire-class"
MAX_LISTED = 100  # More unknown names than this are free text, and not classes.


class LabelOptions(TypedDict, total=False):
    """The options that settle labels. A class is a name, a number, or a path such as ``a/b``."""

    format: FormatName | None
    fire_class: Classes
    smoke_class: Classes
    no_fire_class: Classes
    unlabelled: Unlabelled | None


@dataclass(frozen=True)
class ChosenClasses:
    """The labels that the user has given to names and to numbers."""

    names: Mapping[tuple[str, ...], Label]
    numbers: Mapping[int, Label]

    @classmethod
    def of(cls, options: LabelOptions) -> Self:
        given: dict[Label, Classes] = {
            "fire": options.get("fire_class"),
            "smoke": options.get("smoke_class"),
            "no_fire": options.get("no_fire_class"),
        }
        names: dict[tuple[str, ...], Label] = {}
        numbers: dict[int, Label] = {}
        for label, classes in given.items():
            for written in [classes] if isinstance(classes, int | str) else classes or ():
                class_number = whole_number(written)
                if class_number is None:
                    first = names.setdefault(_path_key(str(written)), label)
                else:
                    first = numbers.setdefault(class_number, label)
                if first != label:
                    raise FedfireError(
                        f"The class {written} is given as {first} and {label}; keep one."
                    )
        return cls(names, numbers)

    def without_numbers(self) -> Self:
        return replace(self, numbers={})

    def label(self, category: Category) -> Label | None:
        if category.parents:
            return self.label_of_path(category.full_name)
        by_name = self.names.get(_path_key(category.name)) if category.name else None
        if by_name or category.number is None:
            return by_name
        return self.numbers.get(category.number)

    def label_of_path(self, path: str) -> Label | None:
        """By the longest end of the path that the user has named."""
        key = _path_key(path)
        endings = (key[start:] for start in range(len(key)))
        return next((self.names[ending] for ending in endings if ending in self.names), None)

    def label_of_bit(self, bit: int) -> Label:
        """Of 0 and 1, the latter is fire. Naming one of them settles the other."""
        if bit in self.numbers:
            return self.numbers[bit]
        if 1 - bit in self.numbers:
            return "fire" if self.numbers[1 - bit] == "no_fire" else "no_fire"
        return "fire" if bit else "no_fire"


class UnknownClass(NamedTuple):
    """A class that is neither in the table nor named by the user, and a place that has it."""

    name: str
    place: Path


def refusal(classes: Iterable[UnknownClass]) -> FedfireError:
    """One error for all the unknown classes, so that one more run is enough."""
    places: dict[str, Path] = {}
    for name, place in classes:
        places.setdefault(name, place)

    by_place: dict[Path, list[str]] = {}
    for name, place in list(places.items())[:MAX_LISTED]:
        by_place.setdefault(place, []).append(name)
    listing = ", ".join(f"{', '.join(names)} in {place}" for place, names in by_place.items())
    if len(places) > MAX_LISTED:
        listing += f", and {len(places) - MAX_LISTED} more"

    return FedfireError(
        f"Nothing says what these classes show: {listing}; pass each to `fedfire data prepare` "
        f"as {CLASS_OPTIONS}, or leave their images out with --unlabelled skip."
    )


def _path_key(path: str) -> tuple[str, ...]:
    return tuple(class_key(part) or part for part in path.split("/") if part)
