"""Which alarms, faults and snoozes stand after the events so far. It does no input or output."""

from collections.abc import Mapping, Sequence

from fedfire.watch.alarms.events import CameraState, Event, EventWithFrame, Repeat, SiteState
from fedfire.watch.alarms.snoozes import Snoozes


class Standings:
    """The ledger of a site's events. It also gives each alarm and clear its incident.

    ``before`` is what stood when the last watch ended.
    """

    def __init__(self, before: SiteState) -> None:
        self.snoozes = Snoozes(before.snoozes)
        self._cameras: dict[str, CameraState] = {}
        self._faults = dict(before.faults)
        self._alarms = {(event.camera, event.hazard): event for event in before.alarms}

    def last_alarm(self, event: Event) -> Event | None:
        """The last announcement of the alarm that this event is about, if that is on."""
        return self._alarms.get((event.camera, event.hazard))

    def reminders_of_snoozes(self) -> list[Event]:
        return [_repeated(event, "restart") for event in self.snoozes.active.values()]

    def prepare(self, notices: Sequence[EventWithFrame]) -> list[EventWithFrame]:
        """What is to be announced for these: with incidents, and marked if snoozed."""
        prepared = []
        for notice in notices:
            for event, pixels in self._with_sequels(notice):
                noted = self._with_incident(self.snoozes.note(event))
                prepared.append(EventWithFrame(noted, pixels))
        return prepared

    def record(
        self, events: Sequence[Event], cameras: Mapping[str, CameraState | None]
    ) -> SiteState:
        """What stands after these events, and with these states of cameras. None removes one."""
        states = {**self._cameras, **cameras}
        self._cameras = {name: state for name, state in states.items() if state}

        for event in events:
            if event.is_alarm:
                self._alarms[event.camera, event.hazard] = event
            elif event.event == "fault" and event.component and event.reason:
                self._faults[event.component] = event.reason
            elif event.event == "recovery" and event.component:
                self._faults.pop(event.component, None)
        self._alarms = {key: alarm for key, alarm in self._alarms.items() if self._is_on(alarm)}

        return SiteState(
            cameras=self._cameras,
            faults=self._faults,
            alarms=list(self._alarms.values()),
            snoozes=self.snoozes.active,
        )

    def _with_sequels(self, notice: EventWithFrame) -> list[EventWithFrame]:
        """An alarm that is on when its camera's snooze ends is announced at once."""
        event = notice.event
        if event.event != "resumed":
            return [notice]
        if event.camera not in self.snoozes.active:
            return []
        standing = [alarm for alarm in self._alarms.values() if alarm.camera == event.camera]
        return [notice, *(EventWithFrame(_repeated(alarm, "resumed")) for alarm in standing)]

    def _with_incident(self, event: Event) -> Event:
        """A mere reminder and a clear belong to the incident before. Other alarms begin one."""
        if not event.hazard:
            return event
        last = self.last_alarm(event)
        is_reminder = event.repeat in ("interval", "restart")
        if last and (is_reminder or not event.is_alarm):
            incident: str | None = last.incident or last.id
        else:
            incident = event.id if event.is_alarm else None
        return event.model_copy(update={"incident": incident})

    def _is_on(self, alarm: Event) -> bool:
        state = self._cameras.get(alarm.camera or "")
        if not state:
            return False
        return state.alarm if alarm.hazard == "fire" else bool(state.smoke)


def _repeated(event: Event, repeat: Repeat) -> Event:
    return Event(**event.model_dump(exclude={"id", "time", "repeat"}), repeat=repeat)
