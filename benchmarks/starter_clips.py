"""Tables of the clips, by half of their repositories and by whether the images share their footage.

It reads what ``fedfire evaluate MODEL CLIPS --json`` printed.
"""

import argparse
import csv
import json
import statistics
from itertools import islice
from pathlib import Path

import av
import numpy as np

from benchmarks.timing import row
from fedfire.vision.box import Box, regions

SMALL, SMALL_ONSET = ("small-20", "small-10"), 3
MOST_FRAMES = 200

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("clips", type=Path, help="the folder with clips.csv")
parser.add_argument("evaluation", type=Path)
arguments = parser.parse_args()

with (arguments.clips / "clips.csv").open() as table:
    facts = {line["file"]: line for line in csv.DictReader(table)}
repositories = sorted({line["repository"] for line in facts.values()}, key=str.lower)


def described(result):
    """A small fire has the facts of the ordinary clip that it was laid into."""
    folder, name = Path(result["path"]).parts[-2:]
    own = facts[f"{'none' if folder in SMALL else folder}/{name}"]
    times = result["smoke" if folder == "smoke" else "alarms"]
    onset = SMALL_ONSET if folder in SMALL else result["onset"]
    return result | {
        "folder": folder,
        "name": name,
        "tuning": repositories.index(own["repository"]) % 2 == 0,
        "seen": bool(own["seen_in_images"]),
        "delay": times[0] - onset if times and times[0] >= onset else None,
    }


def pictures(video):
    with av.open(video) as opened:
        frames = (
            f.to_ndarray(width=160, height=120, format="rgb24") for f in opened.decode(video=0)
        )
        return np.stack(list(islice(frames, MOST_FRAMES))).astype(np.int16)


def flame_of(clip):
    """Where the composite differs from the likest frames of the ordinary clip, which it loops."""
    composite, calm = (
        pictures(arguments.clips / f / clip["name"]) for f in (clip["folder"], "none")
    )
    differences = []
    for picture in composite[len(composite) // 3 :: 6]:
        likest = np.abs(calm[:, ::4, ::4] - picture[::4, ::4]).sum(axis=(1, 2, 3)).argmin()
        differences.append(np.abs(picture - calm[likest]).max(axis=2))
    difference = np.mean(differences, axis=0)
    return Box.around(next(regions(difference * (difference >= difference.max() / 3), 5)))


def share(clips, holds):
    return f"{sum(bool(holds(clip)) for clip in clips)} of {len(clips)}" if clips else ""


def line(title, folder, holds):
    own = [clip for clip in clips if clip["folder"] == folder]
    parts = [[c for c in own if c[key] == v] for key in ("tuning", "seen") for v in (True, False)]
    delays = [clip["delay"] for clip in own if holds(clip) and clip["delay"] is not None]
    delay = f"{statistics.median(delays):.1f}, {max(delays):.1f}" if delays else ""
    row(f"`{folder}`: {title}", *(share(part, holds) for part in (own, *parts)), delay)


def is_found(clip):
    return clip["delay"] is not None


def is_boxed(clip):
    return is_found(clip) and flame_of(clip).holds(*Box(*clip["box"]).centre)


clips = [described(result) for result in json.loads(arguments.evaluation.read_text())["clips"]]
row("Clips", "All", "Tuning half", "Other half", "Seen", "Not seen", "Median and longest delay, s")
line("alarm", "fire", is_found)
for small in SMALL:
    line("alarm, and none before second 3", small, is_found)
    line("and the box's centre is on the flame", small, is_boxed)
line("smoke", "smoke", is_found)
line("alarm", "smoke", lambda clip: clip["alarms"])
for title, key in (("alarm", "alarms"), ("smoke", "smoke"), ("fault", "faults")):
    line(title, "none", lambda clip, key=key: clip[key])
