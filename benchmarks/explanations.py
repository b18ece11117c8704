"""How often the explanations' peaks fall inside the fire boxes of a video of the FURG data set."""

import argparse
from pathlib import Path
from statistics import fmean
from xml.etree import ElementTree

import av
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from benchmarks.timing import row
from fedfire.model.detector.explain import grad_cam, occlusion, peak
from fedfire.training.runs.export import open_detector

METHODS = {"Grad-CAM": grad_cam, "occlusion": occlusion}


def burning_pixels(annotation: ElementTree.Element, image: Image.Image) -> NDArray[np.bool_]:
    burning = np.zeros((image.height, image.width), np.bool_)
    for box in annotation.iterfind("annotations/*"):
        x, y, width, height = map(int, str(box.text).split())
        burning[max(y, 0) : y + height, max(x, 0) : x + width] = True
    return burning


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("video", type=Path, help="with its boxes beside it, as XML")
    parser.add_argument("--every", type=int, default=30, help="frames")
    arguments = parser.parse_args()

    detector = open_detector(arguments.model)
    annotations = ElementTree.parse(arguments.video.with_suffix(".xml")).findall("frames/*")
    hits: dict[str, list[float]] = {name: [] for name in ("chance", *METHODS)}
    with av.open(str(arguments.video)) as video:
        frames = zip(video.decode(video=0), annotations, strict=False)
        for number, (frame, annotation) in enumerate(frames):
            if number % arguments.every:
                continue
            image = Image.fromarray(frame.to_ndarray(format="rgb24"))
            burning = burning_pixels(annotation, image)
            hits["chance"].append(burning.mean())
            for name, method in METHODS.items():
                point = peak(method(detector, image), image.size)
                hits[name].append(point is not None and bool(burning[point[::-1]]))

    row("frames", *hits)
    row(len(hits["chance"]), *map(fmean, hits.values()))


if __name__ == "__main__":
    main()
