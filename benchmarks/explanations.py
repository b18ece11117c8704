"""How often the explanations' peaks fall inside the fire boxes of a video of the FURG data set."""

import argparse
from pathlib import Path
from statistics import fmean
from xml.etree import ElementTree

import av
import numpy as np

from benchmarks.timing import row
from fedfire.model.detector.explain import grad_cam, occlusion, peak
from fedfire.training.runs.export import open_detector

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("model", type=Path)
parser.add_argument("video", type=Path, help="with its boxes beside it, as XML")
parser.add_argument("--every", type=int, default=30, help="frames")
arguments = parser.parse_args()

detector = open_detector(arguments.model)
labelled = ElementTree.parse(arguments.video.with_suffix(".xml")).find("frames")
hits = {"chance": [], "Grad-CAM": [], "occlusion": []}
with av.open(arguments.video) as video:
    for number, (frame, label) in enumerate(zip(video.decode(video=0), labelled, strict=False)):
        if number % arguments.every:
            continue
        image, burning = frame.to_image(), np.zeros((frame.height, frame.width), bool)
        for box in label.find("annotations"):
            x, y, width, height = map(int, box.text.split())
            burning[max(y, 0) : y + height, max(x, 0) : x + width] = True
        hits["chance"].append(burning.mean())
        for name, method in (("Grad-CAM", grad_cam), ("occlusion", occlusion)):
            point = peak(method(detector, image), image.size)
            hits[name].append(bool(point and burning[point[::-1]]))
row("frames", *hits)
row(len(hits["chance"]), *map(fmean, hits.values()))
