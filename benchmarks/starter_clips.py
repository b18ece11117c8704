"""Tables of the clips, by half of their repositories and by whether the images share their footage.

Each clip is played through ``fedfire watch`` with its default settings.
"""

import argparse
import csv
import json
import statistics
import subprocess
import sys
from functools import cache
from itertools import islice
from pathlib import Path

import av
import numpy as np

from benchmarks.timing import row
from fedfire.data.media.box import Box, regions

SMALL, SMALL_ONSET = ("small-20", "small-10"), 3
MAX_FRAMES = 200

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("model")
parser.add_argument("clips", type=Path, help="the folder with clips.csv")
parser.add_argument("--keep", type=Path, help="a folder for the events, to use them again")
arguments = parser.parse_args()

with (arguments.clips / "clips.csv").open() as table:
    facts = {line["file"]: line for line in csv.DictReader(table)}
repositories = sorted({line["repository"] for line in facts.values()}, key=str.lower)


def watched(folder):
    """Each of the folder's clips is a camera."""
    videos = sorted((arguments.clips / folder).glob("*.mp4"))
    kept = arguments.keep and arguments.keep / f"{folder}.jsonl"
    if kept and kept.exists():
        printed = kept.read_text()
    else:
        command = [sys.executable, "-m", "fedfire", "watch", arguments.model, *videos, "--json"]
        printed = subprocess.check_output([*command, "--listen", "127.0.0.1:0"], text=True)
        if kept:
            kept.write_text(printed)
    events = [
        event for line in printed.splitlines() if not (event := json.loads(line)).get("repeat")
    ]
    for video in videos:
        yield described(folder, video.name, [e for e in events if e["camera"] == video.name])


def described(folder, name, events):
    """A small fire has the facts of the ordinary clip that it was laid into."""
    own = facts[f"{'none' if folder in SMALL else folder}/{name}"]
    alarms, smoke, faults = (
        [event for event in events if event["event"] == kind]
        for kind in ("alarm", "smoke", "fault")
    )
    times = [event["seconds"] for event in (smoke if folder == "smoke" else alarms)]
    onset = SMALL_ONSET if folder in SMALL else float(own["onset_seconds"] or 0)
    return {
        "folder": folder,
        "name": name,
        "alarms": alarms,
        "smoke": smoke,
        "faults": faults,
        "tuning": repositories.index(own["repository"]) % 2 == 0,
        "seen": bool(own["seen_in_images"]),
        "delay": times[0] - onset if times and times[0] >= onset else None,
    }


def pictures(video):
    with av.open(video) as opened:
        frames = (
            f.to_ndarray(width=160, height=120, format="rgb24") for f in opened.decode(video=0)
        )
        return np.stack(list(islice(frames, MAX_FRAMES))).astype(np.int16)


@cache
def flame_of(folder, name):
    """Where the composite differs from the likest frames of the ordinary clip, which it loops."""
    composite, calm = (pictures(arguments.clips / own / name) for own in (folder, "none"))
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


def is_touched(clip):
    return is_found(clip) and flame_of(clip["folder"], clip["name"]).overlaps(box_of(clip))


def is_centred(clip):
    return is_found(clip) and flame_of(clip["folder"], clip["name"]).holds(*box_of(clip).centre)


def box_of(clip):
    return Box(*clip["alarms"][0]["box"])


clips = [clip for folder in (*SMALL, "none", "fire", "smoke") for clip in watched(folder)]
row("Clips", "All", "Tuning half", "Other half", "Seen", "Not seen", "Median and longest delay, s")
line("alarm", "fire", is_found)
for small in SMALL:
    line("alarm, and none before second 3", small, is_found)
    line("and the box touches the flame", small, is_touched)
    line("and the box's centre is on the flame", small, is_centred)
line("smoke", "smoke", is_found)
line("alarm", "smoke", lambda clip: clip["alarms"])
for title, key in (("alarm", "alarms"), ("smoke", "smoke"), ("fault", "faults")):
    line(title, "none", lambda clip, key=key: clip[key])
