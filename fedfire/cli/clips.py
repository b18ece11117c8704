"""The half of ``fedfire evaluate`` that plays videos."""

import logging
from dataclasses import replace
from pathlib import Path

from fedfire.cli.output import plain, say, say_json, say_table
from fedfire.core.errors import FedfireError, unknown
from fedfire.core.formatting import natural_order
from fedfire.data.dataset.manifest import MANIFEST_FILE
from fedfire.data.dataset.scan import scan
from fedfire.data.media.images import has_video_suffix, is_image_name, walk
from fedfire.data.text_files import plain_word
from fedfire.data.vocabulary import label_named
from fedfire.model.detector.detector import Detector
from fedfire.watch.measure.clip_evaluation import ClipEvaluation, ClipResult, evaluate_clips
from fedfire.watch.measure.clip_labels import Clip, labelled_clips
from fedfire.watch.settings import Camera
from fedfire.watch.sources.recordings import is_video

log = logging.getLogger(__name__)


def holds_only_videos(folder: Path) -> bool:
    """A folder with labelled images is measured on those."""
    if not folder.is_dir():
        return folder.is_file() and is_video(folder)
    if (folder / MANIFEST_FILE).exists():
        return False
    files = list(walk(folder))
    if not any(is_image_name(file.name) for file in files):
        return any(map(is_video, files))
    if not any(map(has_video_suffix, files)):
        return False
    try:
        has_images = bool(scan([folder], unlabelled="skip").found)
    except FedfireError:
        return True
    if has_images:
        log.warning("Its videos are left out; add --videos to measure those instead.")
    return not has_images


def evaluate_videos(
    detector: Detector,
    folder: Path,
    label: str | None,
    onset: float | None,
    by: str | None,
    *,
    grey: bool,
    json: bool,
) -> None:
    files = sorted(walk(folder), key=natural_order) if folder.is_dir() else [folder]
    videos = [file for file in files if file.is_file() and is_video(file)]
    if not videos:
        raise FedfireError(f"{folder} holds no videos; name another folder.")
    if label and not label_named(label):
        raise unknown("label", label, ["fire", "smoke", "none"])

    clips = labelled_clips(folder, videos)
    if label:
        clips = [replace(clip, label=label_named(label)) for clip in clips]
    if onset is not None:
        clips = [replace(clip, onset=onset) for clip in clips]
    columns = {name for clip in clips for name in clip.cells}
    if by and plain_word(by) not in columns:
        raise unknown("column", by, sorted(columns))

    def group_of(clip: Clip) -> str:
        if by:
            return clip.cells.get(plain_word(by), "")
        parts = clip.path.relative_to(folder).parts
        return parts[0] if len(parts) > 1 else ""

    result = evaluate_clips(detector, Camera(source="clips"), clips, group_of, grey=grey)
    for remark in result.skipped:
        log.warning("%s", plain(f"Skipped {remark.path}: {remark.reason}."))
    if json:
        say_json({**result.model_dump(), "synthetic": detector.info.synthetic})
    else:
        _say(result, by or "folder", knows_smoke=detector.info.recipe.knows_smoke)


def _say(result: ClipEvaluation, grouping: str, *, knows_smoke: bool) -> None:
    headings = ["label", grouping, "clips", "alarm", "smoke", "found", "median delay", "longest"]
    rows = [
        [
            group.label,
            group.group or "-",
            group.clips,
            group.alarm,
            group.smoke if knows_smoke else None,
            group.found,
            _seconds(group.median_delay),
            _seconds(group.longest_delay),
        ]
        for group in result.groups
    ]
    say_table(headings, rows, names=2)
    say()

    for title, false in (("alarms", result.false_alarms), ("smoke alarms", result.false_smoke)):
        if false:
            say(
                f"False {title}: {false.count} in {60 * false.hours:.1f} minutes. That is "
                f"{false.an_hour:.1f} an hour, and at most {false.at_most_an_hour:.1f} with 95% "
                "confidence."
            )
    for clip in result.clips:
        mistakes = _mistakes(clip, knows_smoke=knows_smoke)
        if mistakes:
            say(f"{clip.path}: {'; '.join(mistakes)}")


def _seconds(delay: float | None) -> str | None:
    return None if delay is None else f"{delay:.1f} s"


def _mistakes(clip: ClipResult, *, knows_smoke: bool) -> list[str]:
    mistakes = []
    if clip.false_alarms("fire"):
        mistakes.append(f"false alarm at {clip.alarms[0]:.1f} s")
    if clip.false_alarms("smoke"):
        mistakes.append(f"false smoke at {clip.smoke[0]:.1f} s")
    if clip.label == "fire" and not clip.alarms:
        mistakes.append("fire missed")
    if clip.label == "smoke" and knows_smoke and not clip.smoke:
        mistakes.append("smoke missed")
    return mistakes + clip.faults
