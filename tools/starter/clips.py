"""The labelled clips of a folder with a ``clips.csv``, and their frames."""

import csv
import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import av
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from fedfire.core.arrays import Pixels
from fedfire.data.media.box import Box
from fedfire.data.media.video import TimedPictures, decoded, opened

TABLE = "clips.csv"
FOLDS = 3
_BOXES_FILE = Path(__file__).with_name("boxes.csv")  # Of clips whose tables have none.
_COLUMNS = (
    "file",
    "label",
    "onset_seconds",
    "seconds",
    "fixed_camera",
    "repository",
    "split",
    "box",
)


@dataclass(frozen=True)
class Clip:
    """A video of ``fire``, ``smoke`` or ``none``. ``box`` is where its flames are, if known."""

    path: Path
    label: str
    onset: float
    seconds: float
    is_fixed: bool
    repository: str
    split: str
    box: Box | None = None
    is_indoors: bool = True

    @property
    def is_composite(self) -> bool:
        return self.path.parent.name == "scenes"

    @property
    def pixels_a_second(self) -> float:
        with opened(str(self.path), None, {}) as container:
            video = container.streams.video[0]
            return video.width * video.height * float(video.average_rate or 30)

    def pictures(self, begin: float = 0, end: float = math.inf, rate: float = 30) -> TimedPictures:
        """Those between two moments, at most ``rate`` a second. Seconds count from the first."""
        due = begin
        with opened(str(self.path), None, {}) as container:
            first = None
            for picture, time in decoded(container):
                first = time if first is None else first
                seconds = time - first
                if seconds >= end:
                    return
                if seconds >= due - 1e-3:
                    due = max(due, seconds - 1 / rate) + 1 / rate
                    yield picture, seconds


def image_of(picture: av.VideoFrame) -> Image.Image:
    return Image.fromarray(picture.to_ndarray(format="rgb24"))


def is_warm(pixels: Pixels) -> NDArray[np.bool_]:
    """Which pixels have the colour of a flame that is not burnt out."""
    red, green, blue = np.moveaxis(pixels, -1, 0).astype(np.int16)
    warm: NDArray[np.bool_] = (red >= 200) & (red >= green) & (red - blue >= 80)
    return warm


def folds_of(clips: Sequence[Clip]) -> dict[str, int]:
    """Each repository's. Fires and smoke are spread as evenly as they can be, and then the rest."""
    hazards = Counter(clip.repository for clip in clips if clip.label != "none")
    others = Counter(clip.repository for clip in clips if clip.label == "none")
    folds: dict[str, int] = {}
    for counts in (hazards, others):
        for repository, _ in sorted(counts.items(), key=lambda count: (-count[1], count[0])):
            sizes = [
                sum(counts[name] for name, its_fold in folds.items() if its_fold == fold)
                for fold in range(FOLDS)
            ]
            folds.setdefault(repository, sizes.index(min(sizes)))
    return folds


def read_clips(folder: Path) -> list[Clip]:
    with (folder / TABLE).open(encoding="utf-8", newline="") as table:
        return [_clip(folder, row) for row in csv.DictReader(table)]


def write_clips(folder: Path, clips: Sequence[Clip]) -> None:
    with (folder / TABLE).open("w", encoding="utf-8", newline="") as table:
        writer = csv.writer(table)
        writer.writerow(_COLUMNS)
        for clip in clips:
            file = clip.path.relative_to(folder)
            is_fixed = "yes" if clip.is_fixed else "no"
            box = " ".join(f"{side:.4f}" for side in clip.box or ())
            times = (clip.onset, clip.seconds)
            writer.writerow([file, clip.label, *times, is_fixed, clip.repository, clip.split, box])


def write_video(path: Path, frames: Iterator[av.VideoFrame], rate: int, quality: int) -> None:
    """As H.264 at that constant rate factor, with a key frame every two seconds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    options = {"crf": str(quality), "preset": "superfast", "g": str(2 * rate), "threads": "1"}
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", rate, options)
        assert isinstance(stream, av.VideoStream)
        for number, frame in enumerate(frames):
            if number == 0:
                stream.width = frame.width
                stream.height = frame.height
            container.mux(stream.encode(frame))
        container.mux(stream.encode())


@cache
def _boxes() -> dict[str, str]:
    with _BOXES_FILE.open(encoding="utf-8", newline="") as table:
        return {row["clip"]: row["box"] for row in csv.DictReader(table)}


def _clip(folder: Path, row: dict[str, str]) -> Clip:
    box = row["box"] if "box" in row else _boxes().get(Path(row["file"]).stem, "")
    sides = [float(side) for side in box.split()]
    return Clip(
        path=folder / row["file"],
        label=row["label"],
        onset=float(row["onset_seconds"] or 0),
        seconds=float(row["seconds"]),
        is_fixed=row["fixed_camera"] == "yes",
        repository=row["repository"],
        split=row.get("split", "test"),
        box=Box(*sides) if sides else None,
        is_indoors=row.get("indoor") != "no",
    )
