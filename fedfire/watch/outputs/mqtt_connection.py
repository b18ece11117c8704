"""One connection to an MQTT broker, driven by the thread that uses it."""

import math
import ssl
import time
from collections.abc import Callable, Sequence
from contextlib import suppress

from paho.mqtt.client import Client, MQTTMessage, WebsocketConnectionError
from paho.mqtt.enums import CallbackAPIVersion, MQTTErrorCode, MQTTProtocolVersion
from paho.mqtt.properties import Properties
from paho.mqtt.reasoncodes import ReasonCode

from fedfire.watch.outputs.base import UndeliveredError, UnreachableError
from fedfire.watch.settings import Broker

_PLAIN_PORTS = {"tcp": 1883, "websockets": 80}
_TLS_PORTS = {"tcp": 8883, "websockets": 443}
_KEEPALIVE_SECONDS = 15
_ACKNOWLEDGE_SECONDS = 5
_HEADER_BYTES = 16
_UNSUPPORTED_VERSION = 0x84


class VersionRefusedError(UnreachableError):
    """A refusal by a broker that may know only an older MQTT."""


class MqttConnection:
    """A connection to a broker. Once lost it stays so, and paho sends nothing again on its own."""

    def __init__(
        self,
        broker: Broker,
        tls: ssl.SSLContext | None,
        protocol: MQTTProtocolVersion,
        client_id: str,
        will: tuple[str, str],
    ) -> None:
        self.is_open = True
        self._max_packet_bytes = math.inf
        self._greeting: ReasonCode | None = None
        self._answers: dict[int, ReasonCode] = {}
        self._messages: list[MQTTMessage] = []

        client = Client(
            CallbackAPIVersion.VERSION2,
            client_id,
            protocol=protocol,
            transport=broker.transport,
            reconnect_on_failure=False,
        )
        client.ws_set_options(broker.path)
        client.will_set(*will, qos=1, retain=True)
        password = broker.password.get_secret_value() if broker.password else None
        client.username_pw_set(broker.username, password)
        if tls:
            client.tls_set_context(tls)
        client.on_connect = lambda _client, _data, _flags, code, more: self._greeted(code, more)
        client.on_publish = lambda _client, _data, number, code, _more: self._answered(number, code)
        client.on_message = lambda _client, _data, message: self._messages.append(message)
        self._client = client

        port = broker.port or (_TLS_PORTS if tls else _PLAIN_PORTS)[broker.transport]
        try:
            client.connect(broker.host, port, _KEEPALIVE_SECONDS)
        except WebsocketConnectionError:
            raise UnreachableError("it speaks no websockets there; check port and path") from None
        except OSError as error:
            reason = getattr(error, "verify_message", None) or error.strerror
            raise UnreachableError(reason or "no connection") from None
        try:
            self._await_greeting()
        except UnreachableError:
            self._release()
            raise

    def subscribe(self, topics: Sequence[str]) -> None:
        self._client.subscribe([(topic, 0) for topic in topics])

    def publish(self, topic: str, payload: str, *, retain: bool) -> None:
        """Returns once the broker has taken it. Only MQTT 5 tells if an ACL forbids it."""
        self._answers.clear()
        number = self._client.publish(topic, payload, qos=1, retain=retain).mid
        self._until(lambda: number in self._answers)
        answer = self._answers[number]
        if answer.is_failure:
            raise UndeliveredError(f"{str(answer).lower()} for {topic}")

    def offer(self, topic: str, payload: bytes) -> bool:
        """Retained but unacknowledged, and only if the broker takes that size. Says if it does."""
        fits = len(topic) + len(payload) + _HEADER_BYTES <= self._max_packet_bytes
        if fits:
            self._client.publish(topic, payload, qos=0, retain=True)
        return fits

    def receive(self) -> list[MQTTMessage]:
        """What has come meanwhile. This also keeps the connection alive."""
        count = -1
        while count < len(self._messages):
            count = len(self._messages)
            self._turn(0)
        messages = self._messages
        self._messages = []
        return messages

    def close(self) -> None:
        """The broker sends no will after this."""
        self._client.disconnect()
        self._release()

    def _greeted(self, code: ReasonCode, properties: Properties | None) -> None:
        self._greeting = code
        self._max_packet_bytes = getattr(properties, "MaximumPacketSize", math.inf)

    def _answered(self, number: int, code: ReasonCode) -> None:
        self._answers[number] = code

    def _await_greeting(self) -> None:
        with suppress(UnreachableError):
            self._until(lambda: self._greeting is not None)
        if self._greeting is None:
            raise VersionRefusedError("no connection")
        if self._greeting.is_failure:
            is_version = self._greeting.value == _UNSUPPORTED_VERSION
            error = VersionRefusedError if is_version else UnreachableError
            raise error(str(self._greeting).lower())

    def _until(self, is_done: Callable[[], bool]) -> None:
        deadline = time.monotonic() + _ACKNOWLEDGE_SECONDS
        while not is_done():
            if time.monotonic() > deadline:
                self._drop("it does not answer")
            self._turn(0.1)

    def _turn(self, seconds: float) -> None:
        if self._client.loop(seconds) != MQTTErrorCode.MQTT_ERR_SUCCESS:
            self._drop("no connection")

    def _drop(self, reason: str) -> None:
        self._release()
        raise UnreachableError(reason)

    def _release(self) -> None:
        """paho closes its own pair of sockets only when it is freed, which a cycle would delay."""
        self.is_open = False
        self._client.on_connect = None
        self._client.on_publish = None
        self._client.on_message = None
        socket = self._client.socket()
        if socket:
            socket.close()
