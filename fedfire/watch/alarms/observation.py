"""What an alarm is told of each frame."""

from dataclasses import dataclass

from fedfire.core.arrays import Pixels
from fedfire.data.media.box import Box
from fedfire.watch.sources.frames import Frame


@dataclass(frozen=True)
class Observation:
    """One frame's score for one hazard. ``taken_at`` is when the frame came, not its score."""

    score: float
    threshold: float
    box: Box | None
    frame: Frame
    pixels: Pixels
    model: str
    taken_at: float
