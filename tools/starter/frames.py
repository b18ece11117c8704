"""Measures a model on three frames of each clip that shares no footage with the corpus."""

import argparse
import csv
from collections import defaultdict
from pathlib import Path
from statistics import fmean

import av
import numpy as np

from benchmarks.timing import row
from fedfire.model.detector.detector import Detector
from fedfire.training.runs.export import open_detector

SHARES_OF_CLIP = (0.2, 0.5, 0.8)
SECONDS_AFTER_ONSET = 1
HALVES = ("tuning", "other")


def sees_fire(detector: Detector, path: Path, start_seconds: float) -> list[bool]:
    """The detector's answers for a few frames, spread over the video from that second on."""
    with av.open(path) as video:
        frames = [frame for frame in video.decode(video=0) if frame.time >= start_seconds]
    chosen = [frames[int(share * len(frames))] for share in SHARES_OF_CLIP]
    pictures = [np.asarray(frame.to_ndarray(format="rgb24"), np.uint8) for frame in chosen]
    return [detector.predict(picture).fire for picture in pictures]


def answers_by_half(detector: Detector, folder: Path) -> dict[tuple[str, str], list[bool]]:
    """The answers for each half and label. Sorted repositories alternate between the halves."""
    with (folder / "clips.csv").open() as table:
        clips = list(csv.DictReader(table))
    repositories = sorted({clip["repository"] for clip in clips}, key=str.lower)

    answers: dict[tuple[str, str], list[bool]] = defaultdict(list)
    for clip in clips:
        label = clip["label"]
        if label == "smoke" or clip["seen_in_images"]:
            continue

        start_seconds = 0.0
        if label == "fire":
            start_seconds = float(clip["onset_seconds"]) + SECONDS_AFTER_ONSET
        clip_answers = sees_fire(detector, folder / clip["file"], start_seconds)

        half = HALVES[repositories.index(clip["repository"]) % 2]
        answers["all", label] += clip_answers
        answers[half, label] += clip_answers
    return answers


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("clips", type=Path, help="the folder with clips.csv")
    arguments = parser.parse_args()

    answers = answers_by_half(open_detector(arguments.model), arguments.clips)
    row("Half", "With fire", "Without", "Balanced accuracy", "Fire recall", "False alarms")
    for half in ("all", *HALVES):
        with_fire = answers[half, "fire"]
        without_fire = answers[half, "none"]
        recall = fmean(with_fire)
        false_alarms = fmean(without_fire)
        balanced_accuracy = (recall + 1 - false_alarms) / 2
        row(half, len(with_fire), len(without_fire), balanced_accuracy, recall, false_alarms)


if __name__ == "__main__":
    main()
