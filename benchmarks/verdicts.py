"""What a verdict of false changes at once, and what the floor keeps from a model that is blind.

In each ordinary clip, the first alarm of the first half is judged false. The second half is then
played with and without that verdict. If the verdict keeps it quiet, it is played with a flame in
the alarm's place too; "without" is then the starter at its own threshold.
"""

import argparse
import csv
import hashlib
import tempfile
import uuid
from collections import Counter
from datetime import UTC, datetime
from itertools import product
from pathlib import Path

import av
from av.video.reformatter import VideoReformatter
from PIL import Image

from benchmarks.timing import row
from fedfire.data.dataset.examples import Example, ExampleFrame, write_example
from fedfire.data.media.box import Box
from fedfire.model.augment.flames import laid_in
from fedfire.model.detector.detector import Detector, Logits
from fedfire.training.runs.export import open_detector
from fedfire.watch.alarms.events import SiteState
from fedfire.watch.cameras.pipeline import CameraPipeline
from fedfire.watch.measure.flames import RATE, flame_from
from fedfire.watch.models.registry import ActiveModel
from fedfire.watch.pictures.snapshots import snapshot_jpeg
from fedfire.watch.scoring.false_alarms import false_alarms_of
from fedfire.watch.settings import Camera
from fedfire.watch.sources.recordings import pictures_in, recorded_frames, sampled

SIZES, ONSET, FLAME_SECONDS = (0.1, 0.2), 2, 8

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("part", choices=["verdicts", "floor"])
parser.add_argument("clips", type=Path, help="the folder with clips.csv")
parser.add_argument("--flames", type=Path, help="a video that begins with a flame")
parser.add_argument("--threshold", type=float, default=0.05, help="low enough for false alarms")


def remembering(outputs, answers={}):  # noqa: B006
    """The same pictures are played many times."""

    def remembered(self, image, *names, verify=True):
        key = hashlib.sha1(image.tobytes()).digest(), names, verify
        if key not in answers:
            answers[key] = outputs(self, image, *names, verify=verify)
        return answers[key]

    return remembered


def play(frames, camera, model, known=()):
    pipeline = CameraPipeline("", camera, SiteState(), 0)
    pipeline.false_alarms = known
    for number, frame in enumerate(frames):
        pipeline.observe(frame, model, number / camera.rate)
        yield frame, pipeline


def judged(frames, camera, model):
    """As the console keeps it: the frame of the alarm, and for 10 s one every 2 s that shows it."""
    kept = []
    for frame, own in play(frames, camera, model):
        is_due = not kept or kept[-1][0] + 2 <= frame.seconds <= kept[0][0] + 10
        if own.state.alarm and own.box and is_due:
            kept.append((frame.seconds, own.box, snapshot_jpeg(Image.fromarray(own.pixels))))
    now = datetime.now(UTC)
    shown = [ExampleFrame(time=now, box=box) for _, box, _ in kept]
    facts = {"camera": "", "time": now, "hazard": "fire", "verdict": "false", "frames": shown}
    with tempfile.TemporaryDirectory() as folder:
        example = Example(id=uuid.uuid4().hex, **facts)
        write_example(Path(folder), example, [jpeg for *_, jpeg in kept])
        return kept and kept[0][1], list(false_alarms_of(example, Path(folder), model.detector))


def with_flame(pictures, flame, place, size):
    converter, (x, y) = VideoReformatter(), place.centre
    for number in range(RATE * FLAME_SECONDS):
        seconds = pictures[0][1] + number / RATE
        picture = min(pictures, key=lambda own: abs(own[1] - seconds))[0]
        pixels = converter.reformat(picture, format="rgb24").to_ndarray()
        width = size * flame[0].width / flame[0].height * picture.height / picture.width
        left, top = min(max(x - width / 2, 0), 1 - width), min(max(y - size / 2, 0), 1 - size)
        if number >= RATE * ONSET:
            pixels = laid_in(pixels, flame, number, Box(left, top, left + width, top + size))
        yield av.VideoFrame.from_ndarray(pixels, "rgb24"), number / RATE


def verdicts(clip, camera, model, flame):
    pictures = list(pictures_in(clip))
    earlier, later = pictures[: len(pictures) // 2], pictures[len(pictures) // 2 :]
    place, known = judged(sampled(iter(earlier), clip, camera), camera, model)
    counts = Counter(judged=bool(known))
    for name, own in {"without": (), "with": known}.items() if known else ():
        played = play(sampled(iter(later), clip, camera), camera, model, own)
        states = [(p.state.alarm, bool(p.box)) for _, p in played]
        counts["clips", name] += any(alarm for alarm, _ in states)
        counts["frames", name] += sum(over for _, over in states)
    if known and not counts["clips", "with"]:
        counts["quiet"] += 1
        cases = {"without": (Camera(source="clip"), ()), "with": (camera, known)}
        for size, (name, (settings, own)) in product(SIZES, cases.items()):
            burning = sampled(with_flame(later, flame, place, size), clip, camera)
            counts[size, name] += any(p.state.alarm for _, p in play(burning, settings, model, own))
    return counts


def blind(look):
    return lambda *own, **stage: look(*own, **stage)._replace(logits=Logits(-99, -99))


def main(arguments):
    with (arguments.clips / "clips.csv").open() as table:
        facts = list(csv.DictReader(table))
    repositories = sorted({line["repository"] for line in facts}, key=str.lower)
    model = ActiveModel(open_detector(Path("starter")), {})
    if arguments.part == "floor":
        Detector.look, camera = blind(Detector.look), Camera(source="clip")
        row("With every score of the model at nothing", "Clips", "Found")
        for label, hazard in (("fire", "alarm"), ("smoke", "smoke")):
            clips = [arguments.clips / line["file"] for line in facts if line["label"] == label]
            plays = (play(recorded_frames(clip, camera), camera, model) for clip in clips)
            row(label, len(clips), sum(any(getattr(p.state, hazard) for _, p in o) for o in plays))
        return
    Detector.outputs = remembering(Detector.outputs)
    camera = Camera(source="clip", threshold=arguments.threshold)
    flame, halves = flame_from([arguments.flames], model.detector), [Counter(), Counter()]
    for line in (line for line in facts if line["label"] == "none"):
        counts = verdicts(arguments.clips / line["file"], camera, model, flame)
        halves[repositories.index(line["repository"]) % 2].update(counts)
    keys = list(product(("clips", "frames", *SIZES), ("without", "with")))
    row("Half", "Judged", "Quiet", *(f"{what}, {name}" for what, name in keys))
    for name, counts in zip(("tuning", "other"), halves, strict=True):
        row(name, counts["judged"], counts["quiet"], *(counts[key] for key in keys))


if __name__ == "__main__":
    main(parser.parse_args())
