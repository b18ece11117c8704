"""Which waiting event an output gets next. It has no clock, thread or disk."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TypeAlias

from fedfire.watch.alarms.events import Event

_Subject: TypeAlias = tuple[str | None, str | None, str | None, str | None]

_HURRY_SECONDS, _STALE_SECONDS = 1, 30


@dataclass(eq=False)
class QueuedEvent:
    number: int
    event: Event
    failing_since: float | None = None
    is_in_flight: bool = False


class DeliverySchedule:
    """Events go in order while all is well. A pass tries each at most once.

    An event that fails holds up only later ones about the same thing, such as one camera's
    faults, and never an alarm. Once a pass is slow or has a failure, alarms go before all else.
    """

    def __init__(self) -> None:
        self._subjects: dict[_Subject, deque[QueuedEvent]] = {}
        self._tried: set[QueuedEvent] = set()
        self._began, self._length = 0.0, 0

    def __len__(self) -> int:
        return self._length

    def add(self, entry: QueuedEvent) -> None:
        self._subjects.setdefault(_subject(entry.event), deque()).append(entry)
        self._length += 1

    def begin_pass(self, now: float) -> None:
        self._tried, self._began = set(), now

    def take(self, now: float, *, only_alarm: bool = False) -> QueuedEvent | None:
        """It is in flight until ``remove`` or ``failed``."""
        candidates = list(self._candidates(now))
        is_hurried = only_alarm or self._tried or now > self._began + _HURRY_SECONDS
        urgent = [(alarm.number, entry) for entry, alarm in candidates if alarm]
        if urgent and is_hurried:
            entry = max(urgent, key=lambda own: own[0])[1]
        elif candidates and not only_alarm:
            entry = min((entry for entry, _ in candidates), key=lambda own: own.number)
        else:
            return None
        entry.is_in_flight = True
        return entry

    def failed(self, entry: QueuedEvent, now: float) -> None:
        entry.is_in_flight = False
        entry.failing_since = now if entry.failing_since is None else entry.failing_since
        self._tried.add(entry)

    def overtaken_by(self, entry: QueuedEvent) -> list[QueuedEvent]:
        """Earlier events that would undo this one, if they arrived after it."""
        waiting = self._subjects.get(_subject(entry.event))
        if not waiting or waiting[-1] is not entry or waiting[0] is entry:
            return []
        return [own for own in waiting if own is not entry and not own.event.is_alarm]

    def remove(self, entry: QueuedEvent) -> None:
        waiting = self._subjects.get(subject := _subject(entry.event), deque())
        if entry in waiting:
            waiting.remove(entry)
            self._length -= 1
            if not waiting:
                del self._subjects[subject]

    def least_needed(self) -> QueuedEvent:
        """The oldest event of the longest queue, and an alarm or clear only if all others are."""
        queues = self._subjects.items()
        return max(queues, key=lambda own: (not own[0][2] and len(own[1]) > 1, len(own[1])))[1][0]

    def _candidates(self, now: float) -> Iterator[tuple[QueuedEvent, QueuedEvent | None]]:
        """For each subject the event that may go now, and the newest alarm that waits there."""
        for (_, _, hazard, _), waiting in self._subjects.items():
            head, alarm = waiting[0], None
            if hazard:
                alarm = next((own for own in reversed(waiting) if own.event.is_alarm), None)
            is_stale = head.failing_since is not None and now > head.failing_since + _STALE_SECONDS
            for entry in (head, alarm or (waiting[-1] if is_stale else None)):
                if entry and entry not in self._tried and not entry.is_in_flight:
                    yield entry, alarm
                    break


def _subject(event: Event) -> _Subject:
    """What people do never makes a fault stale, nor a verdict one on another incident."""
    about = {"snoozed": "snooze", "resumed": "snooze", "test": "test"}.get(event.event)
    if event.event in ("acknowledged", "verdict"):
        about = f"{event.event} {event.incident}"
    return event.camera, event.component, event.hazard, about
