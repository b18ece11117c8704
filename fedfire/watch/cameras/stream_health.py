"""Decides whether a camera is giving usable pictures, and whether they are scored in time."""

import zlib
from collections import Counter, deque
from typing import NamedTuple

import numpy as np

from fedfire.core.arrays import Pixels
from fedfire.watch.alarms.events import Cause, Fault

_REMEMBERED_FRAMES = 256  # An encoder turns one frozen picture into a short cycle of frames.
_DARK_LEVEL = 48
_DARK_SHARE = 0.98

_BAD_SHARE = 0.6
_GOOD_FRAMES = 6
# Shares of the time in which a frame that is due waits: above one a fault begins, below the other
# it ends.
_STARVED_SHARE = 0.5
_FED_SHARE = 0.25

_REASONS: dict[Cause, str] = {
    "frozen": "frozen: it repeats the same picture",
    "dark": "too dark: the light is off, or the lens is covered",
    "glare": "blinded: glare fills the picture",
    "covered": "covered: the picture has no detail",
    "masked": "masked: its mask hides the whole picture",
    "corrupt": "corrupt: most of its frames are damaged",
    "starved": "starved: this machine is too busy to score it at half its rate",
}


class FreezeDetector:
    """A detector of a camera that keeps sending the same picture.

    A working sensor's noise keeps giving pictures never seen before, however still the scene. In
    the dark that noise is cut off, so dark pictures prove nothing.
    """

    def __init__(self, frozen_seconds: float, now: float) -> None:
        self._frozen_seconds = frozen_seconds
        self._changed_at = now
        self._checksums: deque[int] = deque(maxlen=_REMEMBERED_FRAMES)

    def is_frozen(self, pixels: Pixels, now: float) -> bool:
        checksum = zlib.crc32(pixels[::4].tobytes())
        if checksum not in self._checksums:
            self._checksums.append(checksum)
            self._changed_at = now
        elif np.mean(pixels[::8, ::8] < _DARK_LEVEL) >= _DARK_SHARE:
            self._changed_at = now
        return 0 < self._frozen_seconds < now - self._changed_at


class _Sample(NamedTuple):
    """One frame's time, its defect, and the seconds that it waited after it was due."""

    at: float
    defect: Cause | None
    late: float


class StreamHealth:
    """A camera's health, by the frames of its last ``patience`` seconds. A passer-by is no fault.

    ``sees`` has to be earned by a usable picture, at the start and after every fault.
    """

    def __init__(self, patience: float) -> None:
        self.fault: Fault | None = None
        self.sees = False
        self._patience = patience
        self._samples: deque[_Sample] = deque()
        self._began_at: float | None = None
        self._good_in_a_row = 0

    def fail(self, fault: Fault) -> None:
        """For what is known at once, such as that no frame has come."""
        self.fault = fault
        self.sees = False

    def observe(self, defect: Cause | None, now: float, late: float = 0) -> None:
        self._samples.append(_Sample(now, defect, late))
        while self._samples[0].at < now - self._patience:
            self._samples.popleft()
        if self._began_at is None:
            self._began_at = now
        self._good_in_a_row = 0 if defect else self._good_in_a_row + 1

        cause = self._cause(defect, has_waited=now - self._began_at >= self._patience)
        if cause:
            self.fail(Fault(cause, _REASONS[cause]))
        elif not defect and not self.sees:
            if self.fault:  # What went before has been reported.
                self._samples = deque([self._samples[-1]])
                self._began_at = now
            self.fault = None
            self.sees = True

    def _cause(self, defect: Cause | None, *, has_waited: bool) -> Cause | None:
        if defect in ("frozen", "masked"):
            return defect

        before = self.fault.cause if self.fault else None
        late_share = sum(sample.late for sample in self._samples) / self._patience
        max_late_share = _FED_SHARE if before == "starved" else _STARVED_SHARE
        if late_share > max_late_share:
            return "starved"

        defects = Counter(sample.defect for sample in self._samples if sample.defect)
        if not defects or before == "frozen" or self._good_in_a_row >= _GOOD_FRAMES:
            return None
        is_mostly_bad = has_waited and defects.total() >= _BAD_SHARE * len(self._samples)
        if defect and is_mostly_bad:
            return defects.most_common(1)[0][0]
        return before if before in _REASONS else None
