"""Events and each camera's state, to an MQTT broker."""

import ssl
import sys
from collections.abc import Callable, Mapping
from contextlib import suppress

from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.reasoncodes import ReasonCode

from fedfire.errors import FedfireError
from fedfire.watch.events import CameraState, Event
from fedfire.watch.home_assistant import discovery
from fedfire.watch.outbox import Output, UndeliveredError, snapshot_of
from fedfire.watch.settings import Broker, slug

_KEEPALIVE_SECONDS, _ACKNOWLEDGE_SECONDS = 15, 10


class MqttOutput(Output):
    """An event is delivered once the broker has acknowledged it."""

    def __init__(
        self, broker: Broker, site: str, camera_states: Callable[[], Mapping[str, CameraState]]
    ) -> None:
        self._site, self._base, self._camera_states = site, f"fedfire/{slug(site)}", camera_states
        self._discovery = (
            discovery(broker.discovery, site, self._base, camera_states())
            if broker.discovery
            else {}
        )
        self._retained: dict[str, str] = {}
        self._trouble, self._last_tried = "no connection", ""
        self._client = client = Client(CallbackAPIVersion.VERSION2, f"fedfire-{slug(site)}")
        client.will_set(f"{self._base}/status", "offline", qos=1, retain=True)
        client.username_pw_set(
            broker.username, broker.password.get_secret_value() if broker.password else None
        )
        if is_secure := broker.tls or bool(broker.authority):
            try:
                client.tls_set_context(ssl.create_default_context(cafile=broker.authority))
            except OSError:
                raise FedfireError(f"{broker.authority} is no PEM certificate; mend it.") from None
        client.on_connect = lambda _client, _data, _flags, reason, _more: self._greeted(reason)
        client.on_connect_fail = lambda *_: self._unreachable(sys.exception())
        client.reconnect_delay_set(1, 4)
        port = broker.port or (8883 if is_secure else 1883)
        client.connect_async(broker.host, port, _KEEPALIVE_SECONDS)
        client.loop_start()

    def deliver(self, event: Event) -> None:
        if not self._retained:
            self.tend()
        camera = f"{self._base}/cameras/{slug(event.camera or '')}"
        # An automation wants the picture first. But a broker hangs up on a message over its size
        # limit, so a second try sends the event first.
        is_first_try, self._last_tried = event.id != self._last_tried, event.id
        if is_first_try:
            self._show(camera, event)
        if event.event in {"alarm", "clear"}:  # So that a late alarm still trips the sensor.
            self._retain({f"{camera}/available": "online"})
            self._retain({f"{camera}/fire": _switch(event.event == "alarm")})
        self._publish(f"{self._base}/events", event.line(site=self._site), retain=False)
        if not is_first_try:
            self._show(camera, event)

    def tend(self) -> None:
        wanted = dict(self._discovery)
        for name, camera_state in self._camera_states().items():
            camera = f"{self._base}/cameras/{slug(name)}"
            # A camera that burns during its alarm goes on showing that alarm.
            wanted[f"{camera}/available"] = (
                "online" if camera_state.sees or camera_state.alarm else "offline"
            )
            wanted[f"{camera}/fire"] = (
                _switch(camera_state.alarm) if camera_state.sees or camera_state.alarm else "None"
            )
            wanted[f"{camera}/fault"] = _switch(bool(camera_state.fault))
        with suppress(UndeliveredError):
            self._retain(wanted | {f"{self._base}/status": "online"})

    def close(self) -> None:
        with suppress(UndeliveredError):  # A broker sends no will after an orderly goodbye.
            self._retain({f"{self._base}/status": "offline"})
        self._client.disconnect()
        self._client.loop_stop()

    def _greeted(self, reason: ReasonCode) -> None:
        self._trouble = str(reason).lower() if reason.is_failure else "no connection"
        self._retained = {}  # A restarted broker may have forgotten everything.

    def _unreachable(self, error: BaseException | None) -> None:
        self._trouble = getattr(error, "strerror", None) or "no connection"

    def _show(self, camera: str, event: Event) -> None:
        """Without acknowledgement, or paho would send it again on each new connection."""
        if jpeg := snapshot_of(event):
            self._client.publish(f"{camera}/snapshot", jpeg, qos=0, retain=True)

    def _retain(self, wanted: Mapping[str, str]) -> None:
        retained = self._retained
        for topic, payload in wanted.items():
            if retained.get(topic) != payload:
                retained.pop(topic, None)  # Unacknowledged, it may still arrive.
                self._publish(topic, payload, retain=True)
                retained[topic] = payload

    def _publish(self, topic: str, payload: str, *, retain: bool) -> None:
        if self._client.is_connected():
            with suppress(RuntimeError, ValueError):  # The connection was lost meanwhile.
                sent = self._client.publish(topic, payload, qos=1, retain=retain)
                sent.wait_for_publish(_ACKNOWLEDGE_SECONDS)
                if sent.is_published():
                    return
        raise UndeliveredError(self._trouble)


def _switch(is_on: bool) -> str:
    return "ON" if is_on else "OFF"
