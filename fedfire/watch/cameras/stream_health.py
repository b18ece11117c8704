"""Decides whether a camera is giving usable pictures, and whether they are scored in time."""

import zlib
from collections import Counter, deque
from typing import NamedTuple

import numpy as np

from fedfire.core.arrays import Pixels
from fedfire.watch.alarms.events import Cause, Fault

_REMEMBERED = 256  # An encoder turns one frozen picture into a short cycle of frames.
_DARK, _DARK_SHARE = 48, 0.98
_BAD_SHARE, _GOOD_FRAMES = 0.6, 6
_STARVED_SHARE, _FED_SHARE = 0.5, 0.25  # Of the time, in which a frame that is due waits.
_REASONS: dict[Cause, str] = {
    "frozen": "frozen: it repeats the same picture",
    "dark": "too dark: the light is off, or the lens is covered",
    "glare": "blinded: glare fills the picture",
    "covered": "covered: the picture has no detail",
    "masked": "masked: its mask hides the whole picture",
    "corrupt": "corrupt: most of its frames are damaged",
    "starved": "starved: this machine is too busy to score it at half its rate",
}


class _Sample(NamedTuple):
    at: float
    defect: Cause | None
    late: float


class FreezeDetector:
    """A working sensor's noise keeps giving pictures never seen before, however still the scene.

    In the dark that noise is cut off, so dark pictures prove nothing.
    """

    def __init__(self, frozen_seconds: float, now: float) -> None:
        self._frozen_seconds, self._news_at = frozen_seconds, now
        self._seen: deque[int] = deque(maxlen=_REMEMBERED)

    def is_frozen(self, pixels: Pixels, now: float) -> bool:
        checksum = zlib.crc32(pixels[::4].tobytes())
        if checksum not in self._seen:
            self._seen.append(checksum)
            self._news_at = now
        elif np.mean(pixels[::8, ::8] < _DARK) >= _DARK_SHARE:
            self._news_at = now
        return 0 < self._frozen_seconds < now - self._news_at


class StreamHealth:
    """Judges by the frames of the last ``patience`` seconds, so a passer-by is no fault.

    ``sees`` has to be earned by a usable picture, at the start and after every fault.
    """

    def __init__(self, patience: float) -> None:
        self._patience = patience
        self._samples: deque[_Sample] = deque()
        self._began: float | None = None
        self._good_in_a_row = 0
        self.fault: Fault | None = None
        self.sees = False

    def fail(self, fault: Fault) -> None:
        """For what is known at once, such as that no frame has come."""
        self.fault, self.sees = fault, False

    def observe(self, defect: Cause | None, now: float, late: float = 0) -> None:
        """``late`` is how long this frame waited after it was due."""
        self._samples.append(_Sample(now, defect, late))
        while self._samples[0].at < now - self._patience:
            self._samples.popleft()
        self._began = now if self._began is None else self._began
        self._good_in_a_row = 0 if defect else self._good_in_a_row + 1
        if cause := self._cause(defect, has_waited=now - self._began >= self._patience):
            self.fail(Fault(cause, _REASONS[cause]))
        elif not defect and not self.sees:
            if self.fault:  # What went before has been reported.
                self._samples, self._began = deque([self._samples[-1]]), now
            self.fault, self.sees = None, True

    def _cause(self, defect: Cause | None, *, has_waited: bool) -> Cause | None:
        before = self.fault.cause if self.fault else None
        if defect in ("frozen", "masked"):
            return defect
        late = sum(sample.late for sample in self._samples) / self._patience
        if late > (_FED_SHARE if before == "starved" else _STARVED_SHARE):
            return "starved"
        defects = Counter(sample.defect for sample in self._samples if sample.defect)
        if not defects or before == "frozen" or self._good_in_a_row >= _GOOD_FRAMES:
            return None
        is_mostly_bad = has_waited and defects.total() >= _BAD_SHARE * len(self._samples)
        if defect and is_mostly_bad:
            return defects.most_common(1)[0][0]
        return before if before in _REASONS else None
