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
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from datetime import UTC, datetime
from itertools import product
from pathlib import Path
from typing import TypeVar

import av
import numpy as np
from av.video.reformatter import VideoReformatter
from PIL import Image
from pydantic import SecretStr

from benchmarks.timing import row
from fedfire.core.arrays import Pixels
from fedfire.data.dataset.verdicts import Example, ExampleFrame, write_example
from fedfire.data.media.box import Box
from fedfire.data.media.video import TimedPictures
from fedfire.model.augment.flames import Flame, laid_in
from fedfire.model.detector.detector import Detector, Logits, Look
from fedfire.training.runs.export import open_detector
from fedfire.watch.cameras.pipeline import FrameResult, ScoredFrame, replay
from fedfire.watch.measure.flames import RATE, flame_from
from fedfire.watch.models.registry import ActiveModel
from fedfire.watch.pictures.snapshots import snapshot_jpeg
from fedfire.watch.scoring.corrections import FalseAlarm
from fedfire.watch.scoring.false_alarms import false_alarms_of
from fedfire.watch.settings import Camera
from fedfire.watch.sources.frames import Frame
from fedfire.watch.sources.recordings import pictures_in, recorded_frames, sampled

FLAME_HEIGHTS = (0.1, 0.2)  # As shares of the picture.
ONSET_SECONDS = 2
FLAME_SECONDS = 8
KEPT_GAP_SECONDS = 2
KEPT_SECONDS = 10

Answer = TypeVar("Answer")
Facts = Sequence[Mapping[str, str]]  # The lines of clips.csv.


def remembering(outputs: Callable[..., Answer]) -> Callable[..., Answer]:
    """The same pictures are played many times."""
    answers: dict[object, Answer] = {}

    def remembered(self: Detector, image: Pixels, *names: str, verify: bool = True) -> Answer:
        key = hashlib.sha1(image.tobytes()).digest(), names, verify
        if key not in answers:
            answers[key] = outputs(self, image, *names, verify=verify)
        return answers[key]

    return remembered


def blinded(look: Callable[..., Look]) -> Callable[..., Look]:
    def look_in_vain(*arguments: object, **options: object) -> Look:
        return look(*arguments, **options)._replace(logits=Logits(-99, -99))

    return look_in_vain


def results_of(
    frames: Iterable[Frame],
    camera: Camera,
    model: ActiveModel,
    false_alarms: Sequence[FalseAlarm] = (),
) -> Iterator[FrameResult]:
    return (result for _, result in replay(frames, camera, model, false_alarms))


def judge_false(
    frames: Iterable[Frame], camera: Camera, model: ActiveModel
) -> tuple[Box | None, list[FalseAlarm]]:
    """Gives the place of the first alarm, and what the watch learns from a verdict of false on it.

    As the console does, it keeps the frame of the alarm, and for a while more that show it.
    """
    times: list[float] = []
    kept: list[ScoredFrame] = []
    for frame, result in replay(frames, camera, model):
        if not (result.state.alarm and result.scored and result.scored[-1].box):
            continue
        seconds = frame.seconds or 0
        if not kept or times[-1] + KEPT_GAP_SECONDS <= seconds <= times[0] + KEPT_SECONDS:
            times.append(seconds)
            kept.append(result.scored[-1])
    if not kept:
        return None, []

    now = datetime.now(UTC)
    example = Example(
        id=uuid.uuid4().hex,
        camera="",
        time=now,
        hazard="fire",
        verdict="false",
        frames=[ExampleFrame(time=now, box=scored.box) for scored in kept],
    )
    jpegs = [snapshot_jpeg(Image.fromarray(scored.pixels)) for scored in kept]
    with tempfile.TemporaryDirectory() as folder:
        write_example(Path(folder), example, jpegs)
        return kept[0].box, list(false_alarms_of(example, Path(folder), model.detector))


def with_flame(
    pictures: Sequence[tuple[av.VideoFrame, float]], flame: Flame, place: Box, height: float
) -> TimedPictures:
    """The clip's beginning, in which a flame of that height appears at the place's centre."""
    converter = VideoReformatter()
    x, y = place.centre
    for number in range(RATE * FLAME_SECONDS):
        seconds = pictures[0][1] + number / RATE
        picture, _ = min(pictures, key=lambda timed: abs(timed[1] - seconds))
        pixels = np.asarray(converter.reformat(picture, format="rgb24").to_ndarray(), np.uint8)
        if number >= RATE * ONSET_SECONDS:
            width = height * flame[0].width / flame[0].height * picture.height / picture.width
            left = min(max(x - width / 2, 0), 1 - width)
            top = min(max(y - height / 2, 0), 1 - height)
            pixels = laid_in(pixels, flame, number, Box(left, top, left + width, top + height))
        yield av.VideoFrame.from_ndarray(pixels, "rgb24"), number / RATE


def count_clip(clip: Path, camera: Camera, model: ActiveModel, flame: Flame) -> Counter[object]:
    pictures = list(pictures_in(clip))
    earlier = pictures[: len(pictures) // 2]
    later = pictures[len(pictures) // 2 :]
    place, learnt = judge_false(sampled(iter(earlier), clip, camera), camera, model)
    if not (place and learnt):
        return Counter()

    counts: Counter[object] = Counter(["judged"])
    for case, false_alarms in {"without": (), "with": learnt}.items():
        results = list(results_of(sampled(iter(later), clip, camera), camera, model, false_alarms))
        boxes = [scored.box for result in results for scored in result.scored]
        counts["clips", case] += any(result.state.alarm for result in results)
        counts["frames", case] += sum(map(bool, boxes))
    if counts["clips", "with"]:
        return counts

    counts["quiet"] += 1
    cases = {"without": (Camera(source=SecretStr("clip")), ()), "with": (camera, learnt)}
    for height, case in product(FLAME_HEIGHTS, cases):
        settings, false_alarms = cases[case]
        burning = sampled(with_flame(later, flame, place, height), clip, camera)
        played = results_of(burning, settings, model, false_alarms)
        counts[height, case] += any(result.state.alarm for result in played)
    return counts


def verdicts(
    folder: Path, facts: Facts, model: ActiveModel, threshold: float, flames: Path
) -> None:
    Detector.outputs = remembering(Detector.outputs)  # type: ignore[method-assign]
    camera = Camera(source=SecretStr("clip"), threshold=threshold)
    flame = flame_from([flames], model.detector)
    repositories = sorted({line["repository"] for line in facts}, key=str.lower)

    halves: list[Counter[object]] = [Counter(), Counter()]
    for line in facts:
        if line["label"] == "none":
            half = halves[repositories.index(line["repository"]) % 2]
            half.update(count_clip(folder / line["file"], camera, model, flame))

    columns = list(product(("clips", "frames", *FLAME_HEIGHTS), ("without", "with")))
    row("Half", "Judged", "Quiet", *(f"{what}, {case}" for what, case in columns))
    for name, counts in zip(("tuning", "other"), halves, strict=True):
        row(name, counts["judged"], counts["quiet"], *(counts[column] for column in columns))


def floor(folder: Path, facts: Facts, model: ActiveModel) -> None:
    Detector.look = blinded(Detector.look)  # type: ignore[method-assign]
    camera = Camera(source=SecretStr("clip"))
    row("With every score of the model at nothing", "Clips", "Found")
    for label, hazard in (("fire", "alarm"), ("smoke", "smoke")):
        clips = [folder / line["file"] for line in facts if line["label"] == label]
        found = 0
        for clip in clips:
            results = results_of(recorded_frames(clip, camera), camera, model)
            found += any(getattr(result.state, hazard) for result in results)
        row(label, len(clips), found)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["verdicts", "floor"])
    parser.add_argument("clips", type=Path, help="the folder with clips.csv")
    parser.add_argument("--flames", type=Path, help="a video that begins with a flame")
    parser.add_argument("--threshold", type=float, default=0.05, help="low enough for false alarms")
    arguments = parser.parse_args()

    with (arguments.clips / "clips.csv").open() as table:
        facts = list(csv.DictReader(table))
    model = ActiveModel(open_detector(Path("starter")), {})
    if arguments.part == "floor":
        floor(arguments.clips, facts, model)
    else:
        verdicts(arguments.clips, facts, model, arguments.threshold, arguments.flames)


if __name__ == "__main__":
    main()
