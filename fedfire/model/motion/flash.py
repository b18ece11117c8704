"""Whether much of a picture has just been burnt out for a moment, as when a battery bursts."""

import math

from fedfire.model.motion.window import Window

_BURNT_OUT = 240
_MIN_SHARE = 0.15  # Of the picture, beyond what is usually burnt out.
_MEMORY_SECONDS = 10


class FlashMeter:
    """One camera's usual share of burnt-out pixels, and its last flash."""

    def __init__(self) -> None:
        self._usual: float | None = None
        self._seen_at = -math.inf
        self._flashed_at = -math.inf
        self._flash = 0.0

    def has_flashed(self, window: Window, now: float) -> bool:
        """Of late, and it is over. A lamp that was switched on has not."""
        shares = [float((grey[::8, ::8] >= _BURNT_OUT).mean()) for grey in window]
        usual = shares[0] if self._usual is None else self._usual
        if max(shares) - usual >= _MIN_SHARE:
            self._flashed_at = now
            self._flash = max(shares)
        following = -math.expm1((self._seen_at - now) / _MEMORY_SECONDS)
        self._usual = usual + following * (shares[-1] - usual)
        self._seen_at = now

        is_over = shares[-1] <= self._flash - _MIN_SHARE
        return is_over and now - self._flashed_at <= _MEMORY_SECONDS
