"""Gives Home Assistant time to see an alarm that came and went while it could not."""

import math

# It tries to reconnect every ten seconds, and announces itself once it has subscribed.
_RECONNECT_SECONDS, _READ_SECONDS = 30, 5
# A power cut takes it and its broker, so there is no will, and the broker is back long before it.
_BOOT_SECONDS = 900


class AlarmHolds:
    """Keeps a sensor on after its alarm has cleared, and trips it again at a birth message."""

    def __init__(self) -> None:
        self._held_until: dict[str, float] = {}
        self._owed_until: dict[str, float] = {}
        self._back_by = self._away_until = -math.inf

    def broker_is_back(self, now: float) -> None:
        """Its birth message may have come before the watch was back, so its absence is a guess."""
        self._back_by, self._away_until = now + _RECONNECT_SECONDS, now + _BOOT_SECONDS
        self._held_until = {s: self._back_by for s, end in self._held_until.items() if end > now}

    def alarm(self, sensor: str, now: float, *, is_late: bool) -> None:
        if is_late or now < self._back_by:
            self._held_until[sensor] = now + _RECONNECT_SECONDS
        self._owed_until[sensor] = max(self._away_until, now + _BOOT_SECONDS * is_late)

    def gone(self) -> None:
        self._away_until = math.inf

    def born(self, now: float) -> None:
        ends = [*self._held_until.items(), *self._owed_until.items()]
        self._held_until = {sensor: now + _READ_SECONDS for sensor, end in ends if now < end}
        self._owed_until, self._back_by, self._away_until = {}, -math.inf, -math.inf

    def is_held(self, sensor: str, now: float) -> bool:
        return now < self._held_until.get(sensor, -math.inf)
