"""What a detector makes of one frame."""

from dataclasses import dataclass

from fedfire.core.arrays import Pixels
from fedfire.data.media.box import Box


@dataclass(frozen=True)
class FrameScore:
    """Probabilities of flames and, if the model knows it, of smoke.

    ``box`` is where the flames are, if ``fire`` reaches the threshold, and ``scored`` is the
    picture that gave that score. With a ``fault``, the screener stands in for the verifier.
    """

    fire: float
    smoke: float | None
    box: Box | None
    scored: Pixels
    fault: str | None = None
