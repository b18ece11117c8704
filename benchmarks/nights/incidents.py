"""False alarms made of ordinary clips, filed as a watch files its verdicts."""

import hashlib
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from pathlib import Path

from PIL import Image

from fedfire.core.progress import track
from fedfire.data.dataset.verdicts import Example, ExampleFrame, write_example
from fedfire.data.media.box import Box
from fedfire.data.media.images import as_jpeg
from fedfire.model.motion.network import shipped_network
from fedfire.model.motion.window import MIN_FRAMES, WindowBuffer
from tools.starter.clips import Clip, image_of

MOMENTS = (0.0, 0.35, 0.7)  # As shares of a clip, or of its first seconds.

_BEGAN = datetime(2026, 1, 1, tzinfo=UTC)
_MAX_SECONDS = 12
_WINDOW_SECONDS = 1.3
_MAX_SIDE = 640


def incident_id(clip: Clip, moment: int) -> str:
    return hashlib.sha256(f"{clip.path.name} {moment}".encode()).hexdigest()[:32]


def write_incidents(clips: Sequence[Clip], folder: Path) -> None:
    """One at each of a clip's moments, where it flickers most. No two are on one day."""
    draft = folder.with_suffix(".partial")
    days = 0
    for clip in track(clips, "Incidents", len(clips)):
        for moment, share in enumerate(MOMENTS):
            picture, box = _look(clip, share * min(clip.seconds, _MAX_SECONDS))
            days += 1
            time = _BEGAN + timedelta(days=days)
            example = Example(
                id=incident_id(clip, moment),
                camera=clip.path.stem,
                time=time,
                hazard="fire",
                verdict="false",
                frames=[ExampleFrame(time=time, box=box)],
            )
            write_example(draft, example, [as_jpeg(picture)])
    draft.rename(folder)


def _look(clip: Clip, begin: float) -> tuple[Image.Image, Box | None]:
    buffer = WindowBuffer()
    for picture, seconds in clip.pictures(begin, begin + _WINDOW_SECONDS):
        buffer.add(picture, seconds)
    image = image_of(picture)
    image.thumbnail((_MAX_SIDE, _MAX_SIDE))
    if len(buffer.window) < MIN_FRAMES:
        return image, None
    peaks = shipped_network().measure(buffer.window).peaks(1, -100)
    return image, peaks[0].box if peaks else None
