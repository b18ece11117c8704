"""Looks up an image by its path as it was typed: in any case, with either slash, or in part."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property, lru_cache
from pathlib import Path
from typing import NamedTuple, TypeAlias
from urllib.parse import unquote

from fedfire.data.media.images import is_image_name
from fedfire.data.text_files import folded, whole_number
from fedfire.data.vocabulary import Split, is_layout_name, split_mentioned, split_named

Parts: TypeAlias = tuple[str, ...]

_UPLOAD_PREFIX = re.compile(r"^[0-9a-f]{8}(-|__)")  # Label Studio puts it before a file's name.
_FROM_ELSEWHERE = re.compile(r"[/\\~]|\w+:|\.\.")  # An absolute path, or an address.
_BY_NUMBER = "#"  # In place of a folder: a spreadsheet takes the name 0012 for a number.

# How well an image's folder suits the label file that names it.
_OTHER_SPLIT = -1
_UNRELATED = 0
_SAME_NAME = 1
_SAME_SPLIT = 2


class Match(NamedTuple):
    """The images that a path may mean."""

    images: Sequence[Path] = ()
    is_loose: bool = False  # Only a part of the path leads there, or it is another split's.
    is_shortened: bool = False  # Folders were dropped from a relative path.


class ImageIndex:
    """The images below a folder, by every way in which a label file may name them."""

    def __init__(self, images: Sequence[Path], root: Path) -> None:
        self._images = images
        self._root = root

    def beside(self, file: Path) -> Sequence[Path]:
        """Images of the file's name in its folder, or in the mirror of ``labels`` and the like."""
        found = self._by_place.get((*place_of(file.parent), folded(file.stem)), [])
        found = [image for image in found if image.parent == file.parent] or found
        return [image for image in found if image.stem == file.stem] or found

    def named(self, written: str, file: Path, split: Split | None = None) -> Match:
        """The images with the longest end of that path: those nearest to ``file``, in its split."""
        parts = _parts(written)
        from_file = os.path.normpath("/".join(("", *_folder_parts(file.parent), *parts)))
        found = self._by_ending.get(_parts(from_file))
        if parts and found:
            return Match([image for image in found if written.endswith(image.name)] or found)

        path_split = _split_of(parts[:-1])
        expected = split or path_split or split_mentioned(file.stem) or self._split(file.parent)
        for ending in _endings(written):
            ranks = {}
            for image in self._by_ending.get(ending, ()):
                fit = self._fit(image, expected, file)
                is_stated = split or (path_split and ending == parts)
                # A val.csv may pick from the folder train, but not from another held-out split.
                is_picked = not path_split and self._split(image.parent) == "train"
                if fit != _OTHER_SPLIT or is_stated or is_picked:
                    ranks[image] = (nearness(image, file), fit)
            if ranks:
                best = max(ranks.values())
                return Match(
                    [image for image, rank in ranks.items() if rank == best],
                    is_loose=ending != parts or (best[1] == _OTHER_SPLIT and not split),
                    is_shortened=len(ending) < len(parts) and not _FROM_ELSEWHERE.match(written),
                )
        return Match()

    def _fit(self, image: Path, expected: Split | None, file: Path) -> int:
        actual = self._split(image.parent)
        if expected and actual:
            return _SAME_SPLIT if actual == expected else _OTHER_SPLIT
        # As night.json for night/, or Annotations/night for JPEGImages/night.
        stem = folded(file.stem)
        names = {stem, *re.split(r"[\W_]+", stem), folded(file.parent.name)}
        return _SAME_NAME if folded(image.parent.name) in names else _UNRELATED

    def _split(self, folder: Path) -> Split | None:
        return _split_of(folder.parts[len(self._root.parts) - 1 :])

    @cached_property
    def _by_place(self) -> dict[Parts, list[Path]]:
        places = defaultdict(list)
        for image in self._images:
            for name in (image.stem, image.name):
                places[*place_of(image.parent), folded(name)].append(image)
        return places

    @cached_property
    def _by_ending(self) -> dict[Parts, list[Path]]:
        endings = defaultdict(list)
        for image in self._images:
            folders = _folder_parts(image.parent)
            for name in (folded(image.name), folded(image.stem)):
                for start in range(len(folders) + 1):
                    endings[*folders[start:], name].append(image)
            if image.stem.isdecimal():
                endings[_BY_NUMBER, str(int(image.stem))].append(image)
        return endings


def nearness(image: Path, file: Path) -> int:
    """The number of folders that they share."""
    shared = 0
    for one, other in zip(_folder_parts(image.parent), _folder_parts(file.parent), strict=False):
        if one != other:
            break
        shared += 1
    return shared


@lru_cache(maxsize=4096)
def place_of(folder: Path) -> Parts:
    """What ``images/train`` and ``labels/train`` have in common."""
    return tuple(name for name in _folder_parts(folder) if not is_layout_name(name))


def _split_of(folders: Parts) -> Split | None:
    splits = (*map(split_named, reversed(folders)), *map(split_mentioned, folders[-1:]))
    return next(filter(None, splits), None)


def _endings(written: str) -> Iterator[Parts]:
    """From the whole path to ever less of it."""
    parts = _parts(written)
    # Label Studio has the path after "?d=", and a signed address has more after "?".
    address = _parts(unquote(written.rpartition("?d=")[2].partition("?")[0]))
    for path in (parts, address):
        yield from (path[start:] for start in range(len(path)))

    if address:
        name = _UPLOAD_PREFIX.sub("", address[-1])
        yield (name,)
        if is_image_name(name):  # The images were converted after they were labelled.
            yield from ((*address[start:-1], Path(name).stem) for start in range(len(address)))

    number = whole_number(written)
    if number is not None:
        yield _BY_NUMBER, str(number)


@lru_cache(maxsize=4096)
def _folder_parts(folder: Path) -> Parts:
    return _parts(str(folder))


def _parts(path: str) -> Parts:
    names = map(folded, path.replace("\\", "/").split("/"))
    return tuple(name for name in names if name not in {"", "."})
