"""Decides whether a camera is giving usable pictures, and whether they are scored in time."""

import math
from collections import Counter, deque
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fedfire.core.arrays import Pixels
from fedfire.watch.alarms.events import Cause, Fault

_REMEMBERED_FRAMES = 256  # An encoder turns one frozen picture into a short cycle of frames.
_TILE_COLUMNS = 16
_TILE_ROWS = 12
_SAMPLES_A_SIDE = 12  # Of a tile.
_MAX_CLOCK_SHARE = 0.12  # Of the tiles, for all that a recorder writes over the picture.
_CHECKSUM_WEIGHTS = np.random.default_rng(0).integers(1, 2**40, 3 * _SAMPLES_A_SIDE**2)

_SLOW_GAPS = 3  # In a row, each of more than so many seconds, and so many frames at the rate:
_SLOW_SECONDS = 2
_SLOW_FRAMES = 5

_BAD_SHARE = 0.6
_GOOD_FRAMES = 6
# Shares of the time in which a frame that is due waits: above one a fault begins, below the other
# it ends.
_STARVED_SHARE = 0.5
_FED_SHARE = 0.25

REASONS: dict[Cause, str] = {
    "frozen": "frozen: it repeats the same picture",
    "dark": "too dark: the light is off, or the lens is covered",
    "glare": "blinded: glare fills the picture",
    "covered": "covered: the picture has no detail",
    "view": "view changed: it is turned away, covered or sprayed, or shows a placeholder",
    "slow": "slow: it sends far fewer pictures than its rate; mend it, or lower its rate",
    "masked": "masked: its mask hides the whole picture",
    "corrupt": "corrupt: most of its frames are damaged",
    "starved": "starved: this machine is too busy to score it at half its rate",
}


class FreezeDetector:
    """A detector of a camera that keeps sending the same picture, even under a running clock.

    A working sensor's noise keeps giving tiles never seen before all over the picture, however
    still the scene. ``changed_at`` is when more of them had last been new than a clock covers.
    """

    def __init__(self, frozen_seconds: float, now: float) -> None:
        tiles = _TILE_ROWS * _TILE_COLUMNS
        self.changed_at = now
        self._frozen_seconds = frozen_seconds
        self._checksums = np.full((tiles, _REMEMBERED_FRAMES), -1, np.int64)
        self._counts = np.zeros(tiles, np.int64)
        self._has_changed = np.zeros(tiles, np.bool_)

    def is_frozen(self, pixels: Pixels, now: float, *, has_detail: bool = True) -> bool:
        """A picture without detail proves nothing: black and white cut off the noise."""
        if not self._frozen_seconds:
            return False
        checksums = _tile_checksums(pixels)
        is_new = (self._checksums != checksums[:, None]).all(axis=1)
        self._checksums[is_new, self._counts[is_new] % _REMEMBERED_FRAMES] = checksums[is_new]
        self._counts += is_new

        self._has_changed |= is_new
        if self._has_changed.mean() > _MAX_CLOCK_SHARE or not has_detail:
            self._has_changed[:] = False
            self.changed_at = now
        return now - self.changed_at > self._frozen_seconds


def _tile_checksums(pixels: Pixels) -> NDArray[np.int64]:
    height, width, _ = pixels.shape
    rows = np.linspace(0, height - 1, _SAMPLES_A_SIDE * _TILE_ROWS).astype(np.intp)
    columns = np.linspace(0, width - 1, _SAMPLES_A_SIDE * _TILE_COLUMNS).astype(np.intp)
    samples = pixels[rows][:, columns].reshape(_TILE_ROWS, _SAMPLES_A_SIDE, _TILE_COLUMNS, -1)
    tiles = samples.swapaxes(1, 2).reshape(_TILE_ROWS * _TILE_COLUMNS, -1)
    checksums: NDArray[np.int64] = tiles @ _CHECKSUM_WEIGHTS
    return checksums


class PaceMeter:
    """A meter of whether a stream's pictures come far more rarely than its ``rate`` asks."""

    def __init__(self, rate: float) -> None:
        self._max_gap_seconds = max(_SLOW_SECONDS, _SLOW_FRAMES / rate)
        self._taken_at = math.inf
        self._long_gaps = 0

    def is_slow(self, now: float, late: float, slept_at: float = -math.inf) -> bool:
        """For each frame as it is taken. Sleep, and being ``late``, are not the camera's fault."""
        is_long = now - late - max(self._taken_at, slept_at) > self._max_gap_seconds
        self._long_gaps = self._long_gaps + 1 if is_long else 0
        self._taken_at = now
        return self._long_gaps >= _SLOW_GAPS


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
            self.fail(Fault(cause, REASONS[cause]))
        elif not defect and not self.sees:
            if self.fault:  # What went before has been reported.
                self._samples = deque([self._samples[-1]])
                self._began_at = now
            self.fault = None
            self.sees = True

    def _cause(self, defect: Cause | None, *, has_waited: bool) -> Cause | None:
        if defect in ("frozen", "view", "masked", "slow"):
            return defect

        before = self.fault.cause if self.fault else None
        late_share = sum(sample.late for sample in self._samples) / self._patience
        max_late_share = _FED_SHARE if before == "starved" else _STARVED_SHARE
        if late_share > max_late_share:
            return "starved"

        defects = Counter(sample.defect for sample in self._samples if sample.defect)
        if not defects or before in ("frozen", "view") or self._good_in_a_row >= _GOOD_FRAMES:
            return None
        is_mostly_bad = has_waited and defects.total() >= _BAD_SHARE * len(self._samples)
        if defect and is_mostly_bad:
            return defects.most_common(1)[0][0]
        return before if before in REASONS else None
