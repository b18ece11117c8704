"""What a person can do about an alarm, whether through the API or through MQTT."""

import math
import time
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from typing import Literal

from fedfire.console.history.examples import ExampleWriter
from fedfire.console.history.recorder import Recorder
from fedfire.console.history.records import Incident, NotFoundError, Signature, now
from fedfire.console.history.store import History, Search
from fedfire.console.live import LiveView
from fedfire.core.errors import FedfireError, unknown
from fedfire.data.dataset.examples import Corners
from fedfire.watch.alarms.events import Event, EventWithFrame, Hazard
from fedfire.watch.alarms.snoozes import LONGEST_SNOOZE_MINUTES
from fedfire.watch.settings import slug
from fedfire.watch.watcher import Watcher

_TEST_GAP_SECONDS = 3


class Actions:
    """Each action becomes an event, which every output and the history's activity get."""

    def __init__(
        self,
        watcher: Watcher,
        history: History,
        live: LiveView,
        recorder: Recorder,
        examples: ExampleWriter,
    ) -> None:
        self._watcher, self._history, self._live = watcher, history, live
        self._recorder, self._examples = recorder, examples
        self._tested_at = -math.inf

    def camera(self, key: str) -> str:
        """A camera's name, from that or from the form which it has in addresses and topics."""
        names = self._watcher.cameras
        for name in names:
            if key in (name, slug(name)):
                return name
        raise NotFoundError(str(unknown("camera", key, names)))

    def acknowledge(self, incident: str, by: str) -> Incident:
        """Also the earlier incidents of the same alarm, but none that came after this one."""
        self._acknowledge(self._history.get(incident), by, of_any_alarm=False)
        return self._history.get(incident)

    def acknowledge_all(self, key: str, by: str, up_to: str | None = None) -> int:
        """A camera's, also if it has been removed. Gives the number of incidents that waited."""
        for newest, _ in self._history.pending:
            if key in (newest.camera, slug(newest.camera)):
                last = self._history.get(up_to) if up_to else newest
                if last.camera != newest.camera:
                    raise FedfireError("That incident is another camera's.")
                return self._acknowledge(last, by, of_any_alarm=True)
        self.camera(key)
        return 0

    def judge(self, incident: str, verdict: Literal["real", "false"] | None, by: str) -> Incident:
        """None takes a verdict back, or the report of a missed fire."""
        before = self.acknowledge(incident, by)
        is_report = before.first is None
        if is_report and verdict == "false":
            raise FedfireError("That was no alarm but a reported fire; withdraw the report.")
        given = "missed" if is_report and verdict else verdict
        if given == before.verdict:
            return before
        changed = self._history.change(incident, verdict=given, judged=Signature(by=by))
        self._announce_verdict(changed, by)
        return changed

    def newest_incident(self, camera: str) -> Incident:
        if not (found := self._history.search(Search(camera=camera, limit=1))[0]):
            raise NotFoundError(f"{camera} has had no incident.")
        return found[0]

    def report_missed(
        self, camera: str, hazard: Hazard, when: datetime | None, box: Corners | None, by: str
    ) -> Incident:
        """With the picture nearest to that time, if one is still in memory."""
        if (when := when or now()) > now() + timedelta(minutes=1):
            raise FedfireError("That time is in the future; give the time of the fire.")
        if still := self._live.of(camera).still_at(when.timestamp()):
            when, still = datetime.fromtimestamp(still.time, UTC), replace(still, box=box)
        signature = Signature(by=by)
        report = Incident(
            camera=camera,
            hazard=hazard,
            time=when,
            ended=when,
            box=box,
            model=self._watcher.active_model.detector.info.model_sha256,
            mask=self._watcher.cameras[camera].mask,
            acknowledged=signature,
            verdict="missed",
            judged=signature,
        )
        self._announce_verdict(incident := self._recorder.begin(report, still), by)
        return incident

    def snooze(self, camera: str, minutes: float, by: str) -> Event:
        if not 0 < minutes <= LONGEST_SNOOZE_MINUTES:
            raise FedfireError(
                f"A snooze lasts more than 0 and at most {LONGEST_SNOOZE_MINUTES} minutes."
            )
        until = now() + timedelta(minutes=minutes)
        return self._announce(Event(event="snoozed", camera=camera, until=until, by=by))

    def resume(self, camera: str, by: str) -> Event:
        return self._announce(Event(event="resumed", camera=camera, by=by))

    def test(self, by: str) -> Event:
        """With a real picture, so that it is as large as an alarm."""
        if time.monotonic() < self._tested_at + _TEST_GAP_SECONDS:
            raise FedfireError("A test alarm has just been sent; wait a few seconds.")
        self._tested_at = time.monotonic()
        frames = (buffer.latest for buffer in self._live.buffers.values())
        seen = next((latest.seen for latest in frames if latest), None)
        event = Event(event="test", camera=seen and seen.camera, by=by)
        self._watcher.dispatcher.publish([EventWithFrame(event, seen and seen.pixels)])
        return event

    def _acknowledge(self, last: Incident, by: str, *, of_any_alarm: bool) -> int:
        if number := self._history.acknowledge(last, by, of_any_alarm=of_any_alarm):
            self._announce(Event(event="acknowledged", camera=last.camera, incident=last.id, by=by))
        return number

    def _announce_verdict(self, incident: Incident, by: str) -> None:
        self._examples.update(incident)
        facts = {"camera": incident.camera, "incident": incident.id, "verdict": incident.verdict}
        reason = None if incident.verdict else "withdrawn"
        self._announce(
            Event.model_validate({"event": "verdict", "by": by, "reason": reason} | facts)
        )

    def _announce(self, event: Event) -> Event:
        self._watcher.dispatcher.publish([EventWithFrame(event)])
        return event
