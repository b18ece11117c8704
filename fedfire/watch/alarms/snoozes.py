"""Which cameras' alarms are kept from the outputs, and until when. It has no clock of its own."""

from collections.abc import Collection, Mapping
from datetime import datetime, timedelta

from fedfire.watch.alarms.events import Event, Hazard

USUAL_SNOOZE_MINUTES, LONGEST_SNOOZE_MINUTES = 30, 240
_LONGEST = timedelta(minutes=LONGEST_SNOOZE_MINUTES, seconds=1)


class Snoozes:
    """``active`` has each snoozed camera's ``snoozed`` event.

    A snooze ends by the calendar or by the steady clock, whichever is first, so that setting the
    date back cannot lengthen it.
    """

    def __init__(self, stored: Mapping[str, Event]) -> None:
        self.active = dict(stored)
        self._deadlines: dict[str, float] = {}
        self._unheard: set[tuple[str | None, Hazard | None]] = set()

    def note(self, event: Event) -> Event:
        """The event, marked ``snoozed`` if the outputs are not to get it."""
        camera, alarm = event.camera or "", (event.camera, event.hazard)
        if event.event in ("snoozed", "resumed"):
            self._deadlines.pop(camera, None)
            self.active = {name: own for name, own in self.active.items() if name != camera}
            self.active |= {camera: event} if event.until else {}
        if not event.hazard:
            return event
        # Outputs that were told of an alarm before its snooze are also told of its end.
        is_withheld = camera in self.active if event.is_alarm else alarm in self._unheard
        if not (event.is_alarm and is_withheld):
            self._unheard.discard(alarm)
        elif not event.repeat:
            self._unheard.add(alarm)
        return event.model_copy(update={"snoozed": is_withheld or None})

    def over(self, cameras: Collection[str], date: datetime, steady: float) -> list[str]:
        """The cameras whose snooze has run out, or which are gone."""
        ended = []
        for camera, event in self.active.items():
            left = (event.until or date) - date
            deadline = self._deadlines.setdefault(camera, steady + left.total_seconds())
            if not timedelta() < left <= _LONGEST or steady >= deadline or camera not in cameras:
                ended.append(camera)
        return ended
