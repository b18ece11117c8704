"""What each video of a folder shows and from when, by a table or by its folder's name."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import combinations
from pathlib import Path

from fedfire.core.errors import FedfireError
from fedfire.data.media.images import walk
from fedfire.data.text_files import (
    MAX_BYTES,
    SEPARATORS,
    folded,
    plain_word,
    read_text,
    table_lines,
)
from fedfire.data.vocabulary import Label, label_named, label_written

_TABLE_SUFFIXES = {".csv", ".tsv", ".txt"}
_HEADINGS = {
    "file": re.compile(r"(video|clip|recording)?(file)?(name|path)?"),
    "label": re.compile(r"labels?|class(name)?|category|(is|has)?fire"),
    "onset": re.compile(r"(fire)?(onset|start|ignition)(time|at)?(in)?(s|secs?|seconds)?"),
}
_SECONDS = re.compile(r"(?:(?:(\d+):)?(\d+):)?(\d*\.?\d+(?:e[+-]?\d+)?) ?(?:s|secs?|seconds?)?")
_NOTHING = {"", "-", "na", "n/a", "#n/a", "nan", "none", "null"}


@dataclass(frozen=True)
class Clip:
    """A labelled video.

    ``onset`` is the second at which its fire or smoke begins, and ``cells`` are its row in a table.
    """

    path: Path
    label: Label | None
    onset: float = 0
    cells: Mapping[str, str] = field(default_factory=dict)


def labelled_clips(folder: Path, videos: Sequence[Path]) -> list[Clip]:
    """A table in the folder, below it or beside it wins over the name of a video's folder."""
    by_folder = _labels_by_folder(folder, videos)
    listed: dict[Path, Clip] = {}
    for table in _tables(folder):
        for line, row in _clips_in(table, videos):
            clip = replace(row, label=row.label or by_folder[row.path])
            first = listed.setdefault(clip.path, clip)
            if (first.label, first.onset) != (clip.label, clip.onset):
                raise FedfireError(
                    f"{table}, line {line}: {clip.path.name} is listed differently elsewhere; "
                    "keep one row."
                )
    return [listed.get(video) or Clip(video, by_folder[video]) for video in videos]


def _tables(folder: Path) -> list[Path]:
    files = sorted(Path(os.path.abspath(folder)).parent.glob("*.[cC][sS][vV]"))
    if folder.is_dir():
        files += walk(folder)
    return [
        file
        for file in files
        if file.suffix.lower() in _TABLE_SUFFIXES
        and file.is_file()
        and os.access(file, os.R_OK)
        and file.stat().st_size <= MAX_BYTES
    ]


def _labels_by_folder(folder: Path, videos: Sequence[Path]) -> dict[Path, Label | None]:
    """By the nearest folder with a class's name, from the one that was named downwards.

    A folder that holds folders of other classes is a data set, whatever it is called.
    """
    root = Path(os.path.abspath(folder if folder.is_dir() else folder.parent))
    class_folders = {video: _class_folders(video, root) for video in videos}
    data_sets = {
        outer
        for folders in class_folders.values()
        for inner, outer in combinations(folders, 2)
        if label_named(inner.name) != label_named(outer.name)
    }
    labels: dict[Path, Label | None] = dict.fromkeys(videos)
    for video, folders in class_folders.items():
        if folders and folders[0] not in data_sets:
            labels[video] = label_named(folders[0].name)
    return labels


def _class_folders(video: Path, root: Path) -> list[Path]:
    """The folders above it that have a class's name, the nearest first."""
    parents = Path(os.path.abspath(video)).parents
    return [path for path in parents if path.is_relative_to(root) and label_named(path.name)]


def _clips_in(table: Path, videos: Sequence[Path]) -> Iterator[tuple[int, Clip]]:
    """The rows that name one of these videos, each with its line."""
    by_ending = _by_ending(videos)
    for line, cells in _rows(table):
        where = f"{table}, line {line}"
        written = _plain(cells["file"])
        beside_the_table = _plain(os.path.abspath(table.parent / written))
        found = by_ending.get(beside_the_table) or by_ending.get(written)
        if not found:
            continue
        if len(found) > 1:
            raise FedfireError(f"{where}: {len(found)} videos are named so; add the folder.")

        label = None
        if "label" in cells:
            label = label_written(cells["label"])
            if not label:
                raise FedfireError(
                    f"{where}: {cells['label']!r} is no label; write fire, smoke or none."
                )
        yield line, Clip(found[0], label, _seconds(cells.get("onset", ""), where), cells)


def _by_ending(videos: Sequence[Path]) -> dict[str, list[Path]]:
    """Each video under every ending of its path, with its suffix and without."""
    by_ending: dict[str, list[Path]] = {}
    for video in videos:
        parts = _plain(os.path.abspath(video)).split("/")
        endings = {"/".join(parts[start:]) for start in range(len(parts))}
        without_suffix = {os.path.splitext(ending)[0] for ending in endings}
        for ending in endings | without_suffix:
            by_ending.setdefault(ending, []).append(video)
    return by_ending


def _rows(table: Path) -> Iterator[tuple[int, dict[str, str]]]:
    """By role and by heading. Nothing without a column of files, and one of labels or onsets."""
    text = read_text(table)
    for separator in SEPARATORS:
        columns: dict[str, int] = {}
        for line, cells in table_lines(text, separator, table):
            header = _header(cells, table)
            if header:
                columns = header
                continue
            row = {name: cells[at] if at < len(cells) else "" for name, at in columns.items()}
            if row.get("file"):
                yield line, row
        if columns:
            return


def _header(cells: Sequence[str], table: Path) -> dict[str, int] | None:
    """If these cells are headings, the place of each column, by its role and by its heading."""
    words = [plain_word(cell) for cell in cells]
    places = {
        role: [at for at, word in enumerate(words) if word and pattern.fullmatch(word)]
        for role, pattern in _HEADINGS.items()
    }
    if not (places["file"] and (places["label"] or places["onset"])):
        return None
    for role in ("label", "onset"):
        if len(places[role]) > 1:
            names = " and ".join(repr(cells[at]) for at in places[role])
            raise FedfireError(f"{table} has the {role} columns {names}; keep only one.")

    # Of several columns for the file, a path tells most, and a bare name least.
    places["file"].sort(key=lambda at: ("path" not in words[at], words[at] == "name"))
    by_heading = {word: at for at, word in enumerate(words) if word}
    by_role = {role: columns[0] for role, columns in places.items() if columns}
    return by_heading | by_role


def _seconds(text: str, where: str) -> float:
    written = _plain(text)
    if written in _NOTHING:
        return 0
    match = _SECONDS.fullmatch(written.replace(",", "."))
    if not match:
        raise FedfireError(f"{where}: the onset {text!r} is no time; write seconds, or 1:05.")
    hours, minutes, seconds = map(float, match.groups("0"))
    return 3600 * hours + 60 * minutes + seconds


def _plain(text: str) -> str:
    return folded(text).replace("\\", "/").removeprefix("./")
