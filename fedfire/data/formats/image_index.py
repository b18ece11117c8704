"""Finds the image that a label file means."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache, cached_property
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple, TypeAlias
from urllib.parse import unquote

from fedfire.data.media.images import is_image_name
from fedfire.data.text_files import folded, whole_number
from fedfire.data.vocabulary import Split, is_layout_name, split_mentioned, split_named

Parts: TypeAlias = tuple[str, ...]

_UPLOAD_PREFIX = re.compile(r"^[0-9a-f]{8}(-|__)")  # Label Studio puts it before a file's name.
_FROM_AFAR = re.compile(r"[/\\~]|\w+:|\.\.")


class Match(NamedTuple):
    """It ``is_loose`` unless the image is just where it is said to be.

    It ``is_shortened`` if that took folders off a path that should have been right as it was.
    """

    images: Sequence[Path]
    is_loose: bool = False
    is_shortened: bool = False


class ImageNames:
    """Looks up a path as it was typed: in any case, with either slash, in part or from afar."""

    def __init__(self, images: Sequence[Path], root: Path) -> None:
        self._images, self._root = images, root
        self._folder_parts = cache(lambda folder: _parts(str(folder)))
        self._place = cache(
            lambda folder: tuple(n for n in self._folder_parts(folder) if not is_layout_name(n))
        )
        self._split = cache(self._folder_split)

    def beside(self, file: Path) -> Sequence[Path]:
        """Images of the file's name in its folder, or in the mirror of ``labels`` and the like."""
        found = self._by_place.get((*self._place(file.parent), folded(file.stem)), [])
        found = [own for own in found if own.parent == file.parent] or found
        return [own for own in found if own.stem == file.stem] or found

    def named(self, written: str, file: Path, split: Split | None = None) -> Match:
        """Of several, those nearest to the ``file`` that names them, and in its split."""
        parts = _parts(written)
        exact = _parts(os.path.normpath("/".join(("", *self._folder_parts(file.parent), *parts))))
        if parts and (found := self._by_ending.get(exact)):
            return Match([own for own in found if written.endswith(own.name)] or found)
        in_path = _split_of(parts[:-1])
        implied = in_path or split_mentioned(file.stem) or self._split(file.parent)
        for attempt in _attempts(written):
            ranks = {
                own: (self.nearness(own, file), self._fit(own, split or implied, file))
                for own in self._by_ending.get(attempt, ())
            }
            # A val.csv may pick from the folder train, but no list from another held-out split.
            if not split and not (in_path and attempt == parts):
                ranks = {
                    own: rank
                    for own, rank in ranks.items()
                    if rank[1] >= 0 or (self._split(own.parent) == "train" and not in_path)
                }
            if best := max(ranks.values(), default=None):
                is_shortened = len(attempt) < len(parts) and not _FROM_AFAR.match(written)
                is_loose = attempt != parts or (best[1] < 0 and not split)
                return Match([own for own in ranks if ranks[own] == best], is_loose, is_shortened)
        return Match([])

    def nearness(self, image: Path, file: Path) -> int:
        """The number of folders that they share."""
        pairs = zip(self._folder_parts(image.parent), self._folder_parts(file.parent), strict=False)
        return sum(1 for _ in takewhile(lambda pair: pair[0] == pair[1], pairs))

    def _fit(self, image: Path, split: Split | None, file: Path) -> int:
        own = self._split(image.parent)
        if split and own:
            return 2 if own == split else -1
        # As night.json for night/, or Annotations/night for JPEGImages/night.
        words = {*re.split(r"[\W_]+", folded(file.stem)), folded(file.parent.name)}
        return int(folded(image.parent.name) in {*words, folded(file.stem)})

    def _folder_split(self, folder: Path) -> Split | None:
        return _split_of(folder.parts[len(self._root.parts) - 1 :])

    @cached_property
    def _by_place(self) -> dict[Parts, list[Path]]:
        places = defaultdict(list)
        for image in self._images:
            for name in (image.stem, image.name):
                places[*self._place(image.parent), folded(name)].append(image)
        return places

    @cached_property
    def _by_ending(self) -> dict[Parts, list[Path]]:
        endings = defaultdict(list)
        for image in self._images:
            folder, name, stem = self._folder_parts(image.parent), image.name, image.stem
            for last in (folded(name), folded(stem)):
                for start in range(len(folder) + 1):
                    endings[*folder[start:], last].append(image)
            if stem.isdecimal():  # A spreadsheet takes 0012 for a number.
                endings["#", str(int(stem))].append(image)
        return endings


def _split_of(folders: Parts) -> Split | None:
    splits = (*map(split_named, reversed(folders)), *map(split_mentioned, folders[-1:]))
    return next(filter(None, splits), None)


def _attempts(written: str) -> Iterator[Parts]:
    """From the whole path to ever less of it."""
    yield (parts := _parts(written))
    # An address: Label Studio has the path after "?d=", and a signed link has more after "?".
    address = _parts(unquote(written.rpartition("?d=")[2].partition("?")[0]))
    for own in filter(None, (parts, address)):
        yield from (own[start:] for start in range(len(own)))
    if address:
        yield (name := _UPLOAD_PREFIX.sub("", address[-1]),)
        if is_image_name(name):  # The images were converted after they were labelled.
            yield from ((*address[start:-1], Path(name).stem) for start in range(len(address)))
    if (number := whole_number(written)) is not None:
        yield "#", str(number)


def _parts(path: str) -> Parts:
    names = map(folded, path.replace("\\", "/").split("/"))
    return tuple(name for name in names if name not in {"", "."})
