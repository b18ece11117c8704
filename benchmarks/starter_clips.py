"""Tables of the clips, by half of their repositories and by whether the images share their footage.

Each clip is played through ``fedfire watch`` with its default settings.
"""

import argparse
import csv
import statistics
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import islice
from pathlib import Path

import av
import numpy as np
from numpy.typing import NDArray

from benchmarks.timing import row
from fedfire.data.media.box import Box, regions
from fedfire.watch.alarms.events import Event, Kind

SMALL = ("small-20", "small-10")  # Folders of ordinary clips with a flame laid in.
SMALL_ONSET = 3
MAX_FRAMES = 200

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("model")
parser.add_argument("clips", type=Path, help="the folder with clips.csv")
parser.add_argument("--keep", type=Path, help="a folder for the events, to use them again")


@dataclass(frozen=True)
class PlayedClip:
    """A clip with the events that a watch gave for it, repeats aside."""

    path: Path
    events: Sequence[Event]
    onset: float
    is_for_tuning: bool
    is_seen_in_images: bool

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


def events_of(model: str, videos: Sequence[Path], kept: Path | None) -> list[Event]:
    """Each of the videos is a camera."""
    if kept and kept.exists():
        printed = kept.read_text()
    else:
        command = [sys.executable, "-m", "fedfire", "watch", model, *map(str, videos), "--json"]
        printed = subprocess.check_output([*command, "--listen", "127.0.0.1:0"], text=True)
        if kept:
            kept.write_text(printed)
    events = map(Event.model_validate_json, printed.splitlines())
    return [event for event in events if not event.repeat]


def played_clips(model: str, clips: Path, keep: Path | None) -> Iterator[PlayedClip]:
    with (clips / "clips.csv").open() as table:
        facts_by_file = {line["file"]: line for line in csv.DictReader(table)}
    repositories = sorted({facts["repository"] for facts in facts_by_file.values()}, key=str.lower)

    for folder in (*SMALL, "none", "fire", "smoke"):
        videos = sorted((clips / folder).glob("*.mp4"))
        events = events_of(model, videos, keep / f"{folder}.jsonl" if keep else None)
        for video in videos:
            # A small fire has the facts of the ordinary clip that it was laid into.
            facts = facts_by_file[f"{'none' if folder in SMALL else folder}/{video.name}"]
            yield PlayedClip(
                path=video,
                events=[event for event in events if event.camera == video.name],
                onset=SMALL_ONSET if folder in SMALL else float(facts["onset_seconds"] or 0),
                is_for_tuning=repositories.index(facts["repository"]) % 2 == 0,
                is_seen_in_images=bool(facts["seen_in_images"]),
            )


def small_pictures(video: Path) -> NDArray[np.int16]:
    with av.open(video) as container:
        frames = islice(container.decode(video=0), MAX_FRAMES)
        pictures = [frame.to_ndarray(width=160, height=120, format="rgb24") for frame in frames]
    return np.stack(pictures).astype(np.int16)


@cache
def flame_in(video: Path) -> Box:
    """Where the composite differs from the likest frames of the ordinary clip, which it loops."""
    composite = small_pictures(video)
    calm = small_pictures(video.parent.with_name("none") / video.name)
    differences = []
    for picture in composite[len(composite) // 3 :: 6]:
        likest = np.abs(calm[:, ::4, ::4] - picture[::4, ::4]).sum(axis=(1, 2, 3)).argmin()
        differences.append(np.abs(picture - calm[likest]).max(axis=2))
    difference = np.mean(differences, axis=0)
    return Box.around(next(regions(difference * (difference >= difference.max() / 3), 5)))


def is_found(clip: PlayedClip) -> bool:
    return clip.delay is not None


def is_touched(clip: PlayedClip) -> bool:
    return clip.box is not None and flame_in(clip.path).overlaps(clip.box)


def is_centred(clip: PlayedClip) -> bool:
    return clip.box is not None and flame_in(clip.path).holds(*clip.box.centre)


def gives(kind: Kind) -> Callable[[PlayedClip], bool]:
    return lambda clip: bool(clip.of_kind(kind))


def report(
    played: Sequence[PlayedClip], folder: str, title: str, holds: Callable[[PlayedClip], bool]
) -> None:
    """A row with how many of that folder's clips it holds for."""
    clips = [clip for clip in played if clip.folder == folder]
    parts = [
        clips,
        [clip for clip in clips if clip.is_for_tuning],
        [clip for clip in clips if not clip.is_for_tuning],
        [clip for clip in clips if clip.is_seen_in_images],
        [clip for clip in clips if not clip.is_seen_in_images],
    ]
    shares = [f"{sum(map(holds, part))} of {len(part)}" if part else "" for part in parts]
    delays = [clip.delay for clip in clips if holds(clip) and clip.delay is not None]
    delay = f"{statistics.median(delays):.1f}, {max(delays):.1f}" if delays else ""
    row(f"`{folder}`: {title}", *shares, delay)


def main(arguments: argparse.Namespace) -> None:
    played = list(played_clips(arguments.model, arguments.clips, arguments.keep))
    parts = ["All", "Tuning half", "Other half", "Seen", "Not seen"]
    row("Clips", *parts, "Median and longest delay, s")
    report(played, "fire", "alarm", is_found)
    for folder in SMALL:
        report(played, folder, "alarm, and none before second 3", is_found)
        report(played, folder, "and the box touches the flame", is_touched)
        report(played, folder, "and the box's centre is on the flame", is_centred)
    report(played, "smoke", "smoke", is_found)
    report(played, "smoke", "alarm", gives("alarm"))
    report(played, "none", "alarm", gives("alarm"))
    report(played, "none", "smoke", gives("smoke"))
    report(played, "none", "fault", gives("fault"))


if __name__ == "__main__":
    main(parser.parse_args())
