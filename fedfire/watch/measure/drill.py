"""Lays flames into a camera's own footage, and sees which of them raise an alarm, and how soon."""

from collections.abc import Iterator, Sequence
from itertools import islice, product
from pathlib import Path

import av
import numpy as np
from av.video.reformatter import VideoReformatter
from pydantic import BaseModel

from fedfire.core.arrays import Pixels
from fedfire.core.errors import FedfireError
from fedfire.core.formatting import printable
from fedfire.core.progress import map_in_threads
from fedfire.data.media.box import Box
from fedfire.data.media.decoding import SourceError, TimedPictures
from fedfire.model.augment.flames import Flame, laid_in
from fedfire.watch.alarms.events import Event
from fedfire.watch.cameras.pipeline import replay
from fedfire.watch.measure.flames import RATE
from fedfire.watch.models.registry import ActiveModel
from fedfire.watch.settings import Camera
from fedfire.watch.sources.recordings import recorded_frames, sampled

GRID = 3
_ONSET_SECONDS, _SENSOR_NOISE = 3, 2


class Trial(BaseModel):
    """A flame of ``size`` times the frame's height in ``box``, and the seconds to its alarm."""

    column: int
    row: int
    size: float
    box: Box
    delay: float | None = None


class Drill(BaseModel):
    """If the footage has a ``false_alarm`` without any flame, that is its second."""

    footage: str
    false_alarm: float | None
    trials: list[Trial]

    def trials_at(self, column: int, row: int) -> list[Trial]:
        """From the smallest flame to the largest."""
        here = (own for own in self.trials if (own.column, own.row) == (column, row))
        return sorted(here, key=lambda own: own.size)

    def smallest(self, column: int, row: int) -> Trial | None:
        return next((own for own in self.trials_at(column, row) if own.delay is not None), None)


def run_drill(
    model: ActiveModel,
    camera: Camera,
    footage: Path,
    flame: Flame,
    sizes: Sequence[float],
    seconds: float,
) -> Drill:
    """An alarm counts if its box touches the flame, and the footage alone gives none there."""

    def alarms(trial: Trial | None) -> Iterator[tuple[float, Event]]:
        pictures = _staged(footage, flame, trial, round(RATE * (_ONSET_SECONDS + seconds)))
        for frame, events in replay(sampled(pictures, footage, camera), camera, model):
            yield from ((frame.seconds or 0, own) for own in events if own.event == "alarm")

    def run(trial: Trial) -> Trial:
        for at, event in alarms(trial):
            is_own = all((at, event.box) != (then, other.box) for then, other in unprovoked)
            if (
                at >= _ONSET_SECONDS
                and is_own
                and event.box
                and trial.box.overlaps(Box(*event.box))
            ):
                return trial.model_copy(update={"delay": round(at - _ONSET_SECONDS, 3)})
        return trial

    unprovoked, (height, width, _) = list(alarms(None)), first_picture(footage).shape
    trials = []
    for row, column, size in product(range(GRID), range(GRID), sizes):
        box = _placed(column, row, size * flame[0].width / flame[0].height * height / width, size)
        trials.append(Trial(column=column, row=row, size=size, box=box))
    return Drill(
        footage=printable(footage),
        false_alarm=unprovoked[0][0] if unprovoked else None,
        trials=list(map_in_threads(run, trials, "Trying flames")),
    )


def first_picture(footage: Path) -> Pixels:
    return next(_looped(footage))


def _placed(column: int, row: int, width: float, height: float) -> Box:
    """In the middle of that part of the frame, and wholly inside the frame."""
    width = min(width, 1)
    left, top = (
        min(max((index + 0.5) / GRID - side / 2, 0), 1 - side)
        for index, side in ((column, width), (row, height))
    )
    return Box(*(round(share, 4) for share in (left, top, left + width, top + height)))


def _staged(footage: Path, flame: Flame, trial: Trial | None, frames: int) -> TimedPictures:
    for number, pixels in enumerate(islice(_looped(footage), frames)):
        if trial and number >= RATE * _ONSET_SECONDS:
            pixels = laid_in(pixels, flame, number, trial.box)
        yield av.VideoFrame.from_ndarray(pixels, "rgb24"), number / RATE


def _looped(footage: Path) -> Iterator[Pixels]:
    """At RATE. A slow video's frames are repeated, and an image is shown for a second."""
    converter, random = VideoReformatter(), np.random.default_rng(0)
    reading = Camera(source="footage", rate=RATE, close_up=False)
    try:
        while True:
            before = None
            for frame in recorded_frames(footage, reading):
                pixels = frame.pixels(converter)
                if frame.seconds is None:
                    for _ in range(RATE):
                        grain = random.integers(
                            -_SENSOR_NOISE, _SENSOR_NOISE + 1, pixels.shape, "i2"
                        )
                        yield (pixels + grain).clip(0, 255).astype(np.uint8)
                    continue
                steps = round(RATE * (frame.seconds - before)) if before is not None else 1
                yield from [pixels] * min(max(steps, 1), RATE)
                before = frame.seconds
    except SourceError as error:
        raise FedfireError(f"The footage {footage} cannot be read ({error}); check it.") from None
