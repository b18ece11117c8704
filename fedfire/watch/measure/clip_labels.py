"""What each video of a folder shows and from when, by a table or by its folder's name."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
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
_SECONDS = re.compile(r"(?:(?:(\d+):)?(\d+):)?(\d*[.,]?\d+(?:e[+-]?\d+)?) ?(?:s|secs?|seconds?)?")
_NOTHING = {"", "-", "na", "n/a", "#n/a", "nan", "none", "null"}


@dataclass(frozen=True)
class Clip:
    """``onset`` is the second at which its fire or smoke begins. ``cells`` are its table's."""

    path: Path
    label: Label | None
    onset: float = 0
    cells: Mapping[str, str] = field(default_factory=dict)


def labelled_clips(folder: Path, videos: Sequence[Path]) -> list[Clip]:
    """A table in the folder, below it or beside it wins over the name of a video's folder."""
    listed: dict[Path, Clip] = {}
    for table in _tables(folder):
        for line, own in _clips_in(table, videos):
            clip = replace(own, label=own.label or _label_by_folder(own.path, folder))
            first = listed.setdefault(clip.path, clip)
            if (first.label, first.onset) != (clip.label, clip.onset):
                raise FedfireError(
                    f"{table}, line {line}: {clip.path.name} is listed differently elsewhere; "
                    "keep one row."
                )
    return [listed.get(video) or Clip(video, _label_by_folder(video, folder)) for video in videos]


def _tables(folder: Path) -> list[Path]:
    above = Path(os.path.abspath(folder)).parent
    beside = sorted(above.glob("*.[cC][sS][vV]"))
    files = [*beside, *(walk(folder) if folder.is_dir() else ())]
    return [
        file
        for file in files
        if file.suffix.lower() in _TABLE_SUFFIXES
        and file.is_file()
        and os.access(file, os.R_OK)
        and file.stat().st_size <= MAX_BYTES
    ]


def _label_by_folder(video: Path, folder: Path) -> Label | None:
    """The nearest, and none above the folder that was named."""
    top = Path(os.path.abspath(folder if folder.is_dir() else folder.parent))
    names = [top.name, *Path(os.path.abspath(video)).relative_to(top).parts[:-1]]
    return next(filter(None, map(label_named, reversed(names))), None)


def _clips_in(table: Path, videos: Sequence[Path]) -> Iterator[tuple[int, Clip]]:
    by_ending: dict[str, list[Path]] = {}
    for video in videos:
        parts = _plain(os.path.abspath(video)).split("/")
        endings = {"/".join(parts[start:]) for start in range(len(parts))}
        for ending in endings | {os.path.splitext(own)[0] for own in endings}:
            by_ending.setdefault(ending, []).append(video)
    for line, cells in _rows(table):
        written, where = _plain(cells["file"]), f"{table}, line {line}"
        beside = _plain(os.path.abspath(table.parent / written))
        if not (found := by_ending.get(beside) or by_ending.get(written, [])):
            continue
        if len(found) > 1:
            raise FedfireError(f"{where}: {len(found)} videos are named so; add the folder.")
        label = label_written(cells["label"]) if "label" in cells else None
        if "label" in cells and not label:
            raise FedfireError(
                f"{where}: {cells['label']!r} is no label; write fire, smoke or none."
            )
        yield line, Clip(found[0], label, _seconds(cells.get("onset", ""), where), cells)


def _rows(table: Path) -> Iterator[tuple[int, dict[str, str]]]:
    """By role and by heading. Nothing without a column of files, and one of labels or onsets."""
    text = read_text(table)
    for separator in SEPARATORS:
        columns: dict[str, int] = {}
        for line, cells in table_lines(text, separator, table):
            if header := _header(cells, table):
                columns = header
                continue
            own = {name: cells[at] if at < len(cells) else "" for name, at in columns.items()}
            if own.get("file"):
                yield line, own
        if columns:
            return


def _header(cells: Sequence[str], table: Path) -> dict[str, int] | None:
    words = list(map(plain_word, cells))
    found = {
        role: [at for at, word in enumerate(words) if word and pattern.fullmatch(word)]
        for role, pattern in _HEADINGS.items()
    }
    if not (found["file"] and (found["label"] or found["onset"])):
        return None
    for role in ("label", "onset"):
        if len(found[role]) > 1:
            names = " and ".join(repr(cells[at]) for at in found[role])
            raise FedfireError(f"{table} has the {role} columns {names}; keep only one.")
    found["file"].sort(key=lambda at: ("path" not in words[at], words[at] == "name"))
    others = {word: at for at, word in enumerate(words) if word}
    return others | {role: places[0] for role, places in found.items() if places}


def _seconds(text: str, where: str) -> float:
    if (written := _plain(text)) in _NOTHING:
        return 0
    if not (match := _SECONDS.fullmatch(written)):
        raise FedfireError(f"{where}: the onset {text!r} is no time; write seconds, or 1:05.")
    hours, minutes, seconds = (float((part or "0").replace(",", ".")) for part in match.groups())
    return 3600 * hours + 60 * minutes + seconds


def _plain(text: str) -> str:
    return folded(text).replace("\\", "/").removeprefix("./")
