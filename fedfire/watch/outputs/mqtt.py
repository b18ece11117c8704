"""Events, and each camera's state, to an MQTT broker."""

import json
import time
from collections.abc import Callable, Mapping
from contextlib import suppress

from paho.mqtt.enums import MQTTProtocolVersion

from fedfire.watch.alarms.events import CameraState, Event, SiteState
from fedfire.watch.certificates import tls_context
from fedfire.watch.outputs.alarm_holds import AlarmHolds
from fedfire.watch.outputs.base import Output, UndeliveredError, UnreachableError
from fedfire.watch.outputs.home_assistant import Discovery
from fedfire.watch.outputs.mqtt_connection import MqttConnection, VersionRefusedError
from fedfire.watch.pictures.erasure.selection import ErasureScope
from fedfire.watch.settings import Broker, slug

_LATE_SECONDS = 5
_LEAVES = ("fire", "smoke", "fault", "snapshot", "snoozed", "snooze", "available")
_LONGEST_COMMAND = 100


class MqttOutput(Output):
    """Keeps the broker's retained topics equal to the site's state, and withdraws all others."""

    def __init__(
        self,
        broker: Broker,
        site: str,
        site_state: Callable[[], SiteState],
        snapshot_of: Callable[[Event], bytes | None],
        on_command: Callable[[str | None, str], None] = lambda _camera, _text: None,
    ) -> None:
        self._on_command = on_command
        self._broker, self._site, self._base = broker, site, f"fedfire/{slug(site)}"
        self._site_state, self._snapshot_of = site_state, snapshot_of
        self._tls = tls_context(broker.authority) if broker.tls or broker.authority else None
        self._discovery = broker.discovery and Discovery(
            broker.discovery, site, self._base, commands=broker.commands, snapshots=broker.snapshots
        )
        self._connection: MqttConnection | None = None
        self._has_tried, self._last_tried, self._holds = False, "", AlarmHolds()
        self._retained: dict[str, str] = {}
        # The cameras that the broker knows, and those of them that have a smoke sensor.
        self._known: set[str] = set()
        self._known_with_smoke: set[str] = set()
        self._snapshot_times: dict[str, float] = {}  # Of the retained ones, as far as known.
        self._erasures: dict[str, ErasureScope] = {}
        self._withdrawn: set[str] = set()

    def deliver(self, event: Event) -> None:
        connection, is_own = self._connected(), event.camera in self._site_state().cameras
        camera = f"{self._base}/cameras/{slug(event.camera or '')}"
        jpeg = self._snapshot_of(event) if is_own and self._broker.snapshots else None
        # An automation wants the picture first. But a broker may hang up on a message over its
        # size limit, so a second try sends the event first.
        is_first_try, self._last_tried = event.id != self._last_tried, event.id
        if jpeg and is_first_try:
            self._show(connection, event, jpeg)
        if event.hazard and is_own:
            self._switch_sensor(connection, event, camera)
        if event.event == "test":
            connection.publish(f"{self._base}/test", "ON", retain=False)
        connection.publish(f"{self._base}/events", event.line(site=self._site), retain=False)
        if jpeg and not is_first_try:
            self._show(connection, event, jpeg)

    def tend(self) -> None:
        connection = self._connected()
        denial = self._retain(connection, self._wanted())
        for selection in [own for own in self._erasures.values() if own.id not in self._withdrawn]:
            self._delete_snapshots(connection, selection)
            self._withdrawn.add(selection.id)
        if denial:
            raise UndeliveredError(denial)

    def withdraw(self, selection: ErasureScope) -> bool:
        self._erasures = self._erasures | {selection.id: selection}
        return selection.id in self._withdrawn

    def close(self) -> None:
        if self._connection and self._connection.is_open:
            with suppress(UndeliveredError):
                self._connection.publish(f"{self._base}/status", "offline", retain=True)
                self._connection.close()

    def _connected(self) -> MqttConnection:
        if self._connection and self._connection.is_open:
            with suppress(UnreachableError):
                self._listen(self._connection)
                return self._connection
        is_after_outage, self._has_tried = self._has_tried, True
        will = (f"{self._base}/status", "offline")
        identity = (f"fedfire-{slug(self._site)}", will)
        try:
            new = MqttConnection(self._broker, self._tls, MQTTProtocolVersion.MQTTv5, *identity)
        except VersionRefusedError:
            new = MqttConnection(self._broker, self._tls, MQTTProtocolVersion.MQTTv311, *identity)
        self._connection, self._retained = new, {}  # A restarted broker may have forgotten all.
        topics = [f"{self._base}/cameras/+/{leaf}" for leaf in ("available", "smoke")]
        if self._broker.commands:
            topics += [f"{self._base}/command", f"{self._base}/cameras/+/command"]
        new.subscribe(topics + [f"{self._broker.discovery}/status"] * bool(self._discovery))
        if is_after_outage and self._discovery:
            self._holds.broker_is_back(time.monotonic())
        self._retain(new, self._wanted())
        return new

    def _listen(self, connection: MqttConnection) -> None:
        for message in connection.receive():
            if message.topic == f"{self._broker.discovery}/status":
                if message.payload == b"online":
                    self._holds.born(time.monotonic())
                    self._retained = {}
                elif message.payload == b"offline":
                    self._holds.gone()
            elif message.topic.endswith("/command"):
                # A retained one would snooze the camera again at every connection.
                if not message.retain and 0 < len(message.payload) <= _LONGEST_COMMAND:
                    is_for_site = message.topic == f"{self._base}/command"
                    camera = None if is_for_site else message.topic.split("/")[-2]
                    self._on_command(camera, message.payload.decode(errors="replace"))
            elif message.retain and message.payload:
                key, leaf = message.topic.split("/")[-2:]
                (self._known_with_smoke if leaf == "smoke" else self._known).add(key)

    def _show(self, connection: MqttConnection, event: Event, jpeg: bytes) -> None:
        self._snapshot_times.pop(key := slug(event.camera or ""), None)
        is_taken = connection.offer(f"{self._base}/cameras/{key}/snapshot", jpeg)
        if is_taken and not event.repeat:  # A repeat may show an earlier frame.
            self._snapshot_times[key] = event.time.timestamp()

    def _delete_snapshots(self, connection: MqttConnection, selection: ErasureScope) -> None:
        """Also each one whose time is not known, such as an earlier watch's."""
        for key in filter(selection.has_camera, sorted(self._known)):
            if (shown := self._snapshot_times.get(key)) is None or selection.covers(key, shown):
                connection.publish(f"{self._base}/cameras/{key}/snapshot", "", retain=True)

    def _switch_sensor(self, connection: MqttConnection, event: Event, camera: str) -> None:
        """So that an alarm that is over by the time it is delivered still trips the sensor."""
        sensor, now = f"{camera}/{event.hazard}", time.monotonic()
        if event.is_alarm and self._discovery:
            is_late = time.time() - event.time.timestamp() > _LATE_SECONDS
            self._holds.alarm(sensor, now, is_late=is_late)
        is_on = event.is_alarm or self._holds.is_held(sensor, now)
        self._retain(connection, {sensor: _switch(is_on), f"{camera}/available": "online"})

    def _wanted(self) -> dict[str, str]:
        """Each retained topic's payload. An empty one deletes it."""
        state, wanted = self._site_state(), dict[str, str]()
        cameras = {slug(name): own for name, own in state.cameras.items()}
        self._known |= cameras.keys()
        self._known_with_smoke |= {key for key, own in cameras.items() if own.smoke is not None}
        for key in self._known - cameras.keys():
            wanted |= dict.fromkeys(self._discovery.topics(key) if self._discovery else (), "")
            wanted |= {f"{self._base}/cameras/{key}/{leaf}": "" for leaf in _LEAVES}
        for key in self._known_with_smoke:
            wanted |= {self._discovery.topic(key, "smoke"): ""} if self._discovery else {}
            wanted[f"{self._base}/cameras/{key}/smoke"] = ""
        for name, own in state.cameras.items():
            topic = f"{self._base}/cameras/{slug(name)}"
            wanted |= self._camera_topics(topic, own, state.snoozes.get(name))
            if self._discovery:
                wanted |= self._discovery.camera_messages(name, with_smoke=own.smoke is not None)
            if not self._broker.snapshots:
                wanted[f"{topic}/snapshot"] = ""
        wanted |= self._discovery.site_messages() if self._discovery else {}
        return wanted | {
            f"{self._base}/faults": json.dumps(state.faults),
            f"{self._base}/fault": _switch(bool(state.faults)),
            f"{self._base}/status": "online",
        }

    def _camera_topics(
        self, camera: str, state: CameraState, snooze: Event | None
    ) -> dict[str, str]:
        """A camera that burns during its alarm goes on showing it. A snoozed one shows nothing."""
        sensors = {f"{camera}/fire": state.alarm, f"{camera}/smoke": state.smoke}
        topics = {
            sensor: "ON"
            if is_on or self._holds.is_held(sensor, time.monotonic())
            else ("OFF" if state.sees else "None")
            for sensor, is_on in sensors.items()
            if is_on is not None
        }
        topics = dict.fromkeys(topics, "None") if snooze else topics
        is_available = state.sees or "ON" in topics.values()
        return topics | {
            f"{camera}/snoozed": _switch(bool(snooze)),
            f"{camera}/snooze": snooze.model_dump_json(include={"until", "by"}) if snooze else "{}",
            f"{camera}/available": "online" if is_available else "offline",
            f"{camera}/fault": _switch(bool(state.fault)),
        }

    def _retain(self, connection: MqttConnection, wanted: Mapping[str, str]) -> str | None:
        """Why the broker denied a topic, if it did. That does not hold up the others."""
        denial = None
        for topic, payload in wanted.items():
            if self._retained.get(topic) != payload:
                try:
                    connection.publish(topic, payload, retain=True)
                    self._retained[topic] = payload
                except UnreachableError:
                    raise
                except UndeliveredError as error:
                    denial = denial or str(error)
        return denial


def _switch(is_on: bool) -> str:
    return "ON" if is_on else "OFF"
