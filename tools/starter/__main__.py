"""Remakes the starter: its motion network, its heads and its decision.

Each step keeps its result in the work folder, so the command resumes. README.md has the sources.
"""

import argparse
import logging
from collections.abc import Sequence
from pathlib import Path

from fedfire import load_detector, simulate
from fedfire.cli.main import app
from fedfire.core.storage import read_record, write_record, write_result
from fedfire.data.dataset.manifest import MANIFEST_FILE, Entry, Manifest
from fedfire.model.detector.heads_file import STARTER_FILE
from fedfire.model.motion.decision import DECISION_FILE
from fedfire.model.motion.network import NETWORK_FILE, MotionNetwork
from tools.starter.clips import Clip, read_clips
from tools.starter.composites import Studio, make_mosaics, make_scenes
from tools.starter.decision import fit_decision, replay
from tools.starter.motion import train_motion
from tools.starter.photographs import photographs
from tools.starter.pictures import make_pictures

MOSAICS = 500
SCENES = {"fire": 110, "smoke": 20, "smoke-photograph": 20, "haze": 10, "decoys": 20}
# On the validation footage, much of which is sunlit water and foliage: far harder than a room.
FALSE_ALARMS_AN_HOUR = {"fire": 4, "smoke": 2}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("footage", type=Path, help="what `python -m tools.starter.footage` wrote")
    parser.add_argument("images", type=Path, nargs="+", help="what `fedfire data fetch` wrote")
    parser.add_argument("--work", type=Path, required=True)
    parser.add_argument("--spare", type=Path, nargs="*", default=[], help="folders of test clips")
    parser.add_argument("--until", choices=["motion", "heads"], help="stop after this step")
    arguments = parser.parse_args()
    logging.basicConfig(level=logging.INFO, format="%(message)s")

    work = arguments.work.absolute()
    clips = read_clips(arguments.footage)
    training = [clip for clip in clips if clip.split == "train"]
    sample_file = work / "photographs.json"
    if not sample_file.exists():
        spared = [clip for folder in arguments.spare for clip in read_clips(folder)]
        write_record(sample_file, _manifest(photographs(arguments.images, _hazard_videos(spared))))
    sample = read_record(sample_file, Manifest).images
    studio = Studio(clips, sample, "train")
    network_file = work / NETWORK_FILE.name
    if not network_file.exists():
        mosaics = make_mosaics(studio, MOSAICS, work / "mosaics")
        write_result(network_file, train_motion(mosaics, training))
    network = MotionNetwork(network_file)
    if arguments.until == "motion":
        return

    heads_file = work / STARTER_FILE.name
    if not heads_file.exists():
        stills = sorted((arguments.footage / "stills" / "train").rglob("*.jpg"))
        pictures = make_pictures(training, stills, studio, network, work / "pictures")
        write_record(work / "dataset" / MANIFEST_FILE, _manifest(sample + pictures))
        simulate(work / "dataset", work / "run", preset="two-stage")
        export = ["export", str(work / "run"), "--heads-only", "--out", str(heads_file)]
        app(export, standalone_mode=False)
    if arguments.until == "heads":
        return

    validation = [clip for clip in clips if clip.split == "validation"]
    validation += make_scenes(Studio(clips, sample, "validation"), SCENES, work / "scenes")
    write_result(STARTER_FILE, heads_file.read_bytes())  # The floor of the replays comes from it.
    replays = replay(validation, load_detector(heads_file), network, work / "replays")
    decision = fit_decision(replays, FALSE_ALARMS_AN_HOUR)
    write_result(DECISION_FILE, decision.model_dump_json(indent=1).encode() + b"\n")
    write_result(NETWORK_FILE, network_file.read_bytes())


def _manifest(entries: list[Entry]) -> Manifest:
    return Manifest(images=entries, skipped=[], warnings=[], near_duplicates=0, synthetic=False)


def _hazard_videos(clips: Sequence[Clip]) -> list[Path]:
    """The public images show fires and smoke, so only such clips can share their scenes."""
    return [clip.path for clip in clips if clip.label != "none"]


if __name__ == "__main__":
    main()
