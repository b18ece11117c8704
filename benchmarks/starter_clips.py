"""A table of what ``fedfire watch`` reports on labelled clips, with its default settings."""

import argparse
import json
import shutil
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import groupby, islice
from pathlib import Path

import av
import numpy as np
from numpy.typing import NDArray

import fedfire
from benchmarks.timing import row
from fedfire.data.media.box import Box, regions
from fedfire.watch.alarms.events import Event, Kind
from fedfire.watch.measure.poisson import upper_bound
from tools.starter.clips import FOLDS, Clip, read_clips
from tools.starter.workshop import FOLDS_FILE, SHIPPED_FILES, held_out_folder

# Folders of ordinary clips with a flame laid in.
COMPOSITES = ("small-20", "small-10", "small-5", "small-3", "infrared-10", "blue-10")
COMPOSITE_ONSET = 3
MAX_FRAMES = 200
MAX_CAMERAS = 40

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("model")
parser.add_argument("clips", type=Path, help="the folder with clips.csv")
parser.add_argument("--split", help="only the clips of this split")
parser.add_argument(
    "--held-out",
    type=Path,
    metavar="WORK",
    help="the work folder of tools.starter: each clip gets the starter that lacks its repository",
)
parser.add_argument("--keep", type=Path, help="a folder for the events, to use them again")


@dataclass(frozen=True)
class PlayedClip:
    """A clip with the events that a watch gave for it, repeats aside."""

    path: Path
    events: Sequence[Event]
    onset: float
    seconds: float
    is_fixed: bool

    @property
    def folder(self) -> str:
        return self.path.parent.name

    @property
    def delay(self) -> float | None:
        """None unless the first event of its kind comes at its onset or later."""
        events = self.of_kind("smoke" if self.folder == "smoke" else "alarm")
        if not events:
            return None
        delay = (events[0].seconds or 0) - self.onset
        return delay if delay >= 0 else None

    @property
    def box(self) -> Box | None:
        """That of the alarm by which it was found."""
        box = self.of_kind("alarm")[0].box if self.delay is not None else None
        return Box(*box) if box else None

    def of_kind(self, kind: Kind) -> list[Event]:
        return [event for event in self.events if event.event == kind]


def events_of(
    model: str, videos: Sequence[Path], kept: Path | None, installation: Path | None = None
) -> list[Event]:
    """Each of the videos is a camera."""
    if kept and kept.exists():
        printed = kept.read_text()
    else:
        command = [sys.executable, "-m", "fedfire", "watch", model]
        command += [str(video.absolute()) for video in videos]
        command += ["--json", "--listen", "127.0.0.1:0"]
        printed = subprocess.check_output(command, cwd=installation, text=True)
        if kept:
            kept.write_text(printed)
    events = map(Event.model_validate_json, printed.splitlines())
    return [event for event in events if not event.repeat]


def played_clips(arguments: argparse.Namespace) -> Iterator[PlayedClip]:
    clips = [clip for clip in read_clips(arguments.clips) if arguments.split in (None, clip.split)]
    for folder in COMPOSITES:
        for room in [clip for clip in clips if clip.path.parent.name == "none"]:
            video = arguments.clips / folder / room.path.name
            if video.exists():
                clips.append(replace(room, path=video, onset=COMPOSITE_ONSET))

    if not arguments.held_out:
        yield from played_by(None, clips, arguments)
        return
    folds = json.loads((arguments.held_out / FOLDS_FILE).read_bytes())
    for fold in range(FOLDS):
        with tempfile.TemporaryDirectory() as folder:
            install(held_out_folder(arguments.held_out, fold), Path(folder))
            of_the_fold = [clip for clip in clips if folds[clip.repository] == fold]
            yield from played_by(Path(folder), of_the_fold, arguments)


def install(model: Path, folder: Path) -> None:
    """A copy of fedfire that ships that model as its starter."""
    package = Path(fedfire.__file__).parent
    shutil.copytree(package, folder / package.name, symlinks=True)
    for shipped in SHIPPED_FILES:
        shutil.copy(model / shipped.name, folder / shipped.relative_to(package.parent))


def played_by(
    installation: Path | None, clips: Sequence[Clip], arguments: argparse.Namespace
) -> Iterator[PlayedClip]:
    for folder, of_the_folder in groupby(clips, lambda clip: clip.path.parent.name):
        waiting = list(of_the_folder)
        for first in range(0, len(waiting), MAX_CAMERAS):
            batch = waiting[first : first + MAX_CAMERAS]
            kept = arguments.keep and arguments.keep / f"{folder}-{batch[0].path.stem}.jsonl"
            events = events_of(arguments.model, [clip.path for clip in batch], kept, installation)
            for clip in batch:
                of_the_clip = [event for event in events if event.camera == clip.path.name]
                yield PlayedClip(clip.path, of_the_clip, clip.onset, clip.seconds, clip.is_fixed)


def small_pictures(video: Path, *, is_grey: bool) -> NDArray[np.int16]:
    with av.open(video) as container:
        frames = islice(container.decode(video=0), MAX_FRAMES)
        kind = "gray" if is_grey else "rgb24"
        pictures = [frame.to_ndarray(width=160, height=120, format=kind) for frame in frames]
    return np.stack(pictures).astype(np.int16).reshape(len(pictures), 120, 160, -1)


@cache
def flame_in(video: Path) -> Box:
    """Where the composite differs from the likest frames of the ordinary clip, which it loops."""
    is_grey = video.parent.name.startswith("infrared")
    composite = small_pictures(video, is_grey=is_grey)
    calm = small_pictures(video.parent.with_name("none") / video.name, is_grey=is_grey)
    differences = []
    for picture in composite[len(composite) // 3 :: 6]:
        likest = np.abs(calm[:, ::4, ::4] - picture[::4, ::4]).sum(axis=(1, 2, 3)).argmin()
        differences.append(np.abs(picture - calm[likest]).max(axis=2))
    # What differs before the onset too is only the room's own change of size or colour.
    difference = np.mean(differences, axis=0) - np.abs(composite[0] - calm[0]).max(axis=2)
    return Box.around(next(regions(difference * (difference >= difference.max() / 3), 5)))


def is_found(clip: PlayedClip) -> bool:
    return clip.delay is not None


def is_touched(clip: PlayedClip) -> bool:
    return clip.box is not None and flame_in(clip.path).overlaps(clip.box)


def gives(kind: Kind) -> Callable[[PlayedClip], bool]:
    return lambda clip: bool(clip.of_kind(kind))


def report(
    played: Sequence[PlayedClip], folder: str, title: str, holds: Callable[[PlayedClip], bool]
) -> None:
    """A row with how many of that folder's clips it holds for."""
    clips = [clip for clip in played if clip.folder == folder]
    if not clips:
        return
    hits = [clip for clip in clips if holds(clip)]
    delays = [clip.delay for clip in hits if clip.delay is not None and folder != "none"]
    delay = f"{statistics.median(delays):.1f}, {max(delays):.1f}" if delays else ""
    exceptions = (
        hits if 2 * len(hits) < len(clips) else [clip for clip in clips if clip not in hits]
    )
    names = ", ".join(clip.path.stem for clip in exceptions)
    row(f"`{folder}`: {title}", f"{len(hits)} of {len(clips)}", delay, names)


def main(arguments: argparse.Namespace) -> None:
    played = list(played_clips(arguments))
    row("Clips", "Count", "Median and longest delay, s", "The exceptions")
    report(played, "fire", "alarm", is_found)
    for folder in COMPOSITES:
        report(played, folder, "alarm on the flame, and none too early", is_touched)
    report(played, "smoke", "smoke", is_found)
    report(played, "smoke", "alarm", gives("alarm"))
    report(played, "none", "alarm", gives("alarm"))
    report(played, "none", "smoke", gives("smoke"))
    report([clip for clip in played if clip.is_fixed], "none", "fault", gives("fault"))

    ordinary = [clip for clip in played if clip.folder == "none"]
    hours = sum(clip.seconds for clip in ordinary) / 3600
    for kind in ("alarm", "smoke"):
        count = sum(event.event == kind for clip in ordinary for event in clip.events)
        rates = f"{count / hours:.1f} an hour, and at most {upper_bound(count) / hours:.1f}"
        print(f"False `{kind}` in {hours:.2f} hours: {count}. That is {rates}.")


if __name__ == "__main__":
    main(parser.parse_args())
