"""Images of other sources: three frames of each clip that shares no footage with the corpus."""

import argparse
import csv
from collections import defaultdict
from pathlib import Path
from statistics import fmean

import av

from benchmarks.timing import row
from fedfire.training.runs.export import open_detector

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("model", type=Path)
parser.add_argument("clips", type=Path, help="the folder with clips.csv")
arguments = parser.parse_args()

with (arguments.clips / "clips.csv").open() as table:
    facts = list(csv.DictReader(table))
repositories = sorted({line["repository"] for line in facts}, key=str.lower)
detector, alarms = open_detector(arguments.model), defaultdict(list)
for line in facts:
    if line["label"] != "smoke" and not line["seen_in_images"]:
        first = float(line["onset_seconds"]) + 1 if line["label"] == "fire" else 0
        with av.open(arguments.clips / line["file"]) as video:
            frames = [frame for frame in video.decode(video=0) if frame.time >= first]
        chosen = (frames[int(share * len(frames))] for share in (0.2, 0.5, 0.8))
        said = [detector.predict(frame.to_ndarray(format="rgb24")).fire for frame in chosen]
        for part in ("all", ("tuning", "other")[repositories.index(line["repository"]) % 2]):
            alarms[part, line["label"]] += said

row("Half", "With fire", "Without", "Balanced accuracy", "Fire recall", "False alarms")
for part in ("all", "tuning", "other"):
    fire, none = alarms[part, "fire"], alarms[part, "none"]
    recall, false = fmean(fire), fmean(none)
    row(part, len(fire), len(none), (recall + 1 - false) / 2, recall, false)
