"""The MQTT output, against a real broker that limits or refuses it."""

from contextlib import closing

import pytest
from pydantic import ValidationError

from fedfire.watch import settings
from fedfire.watch.events import CameraState, Event
from fedfire.watch.mqtt import MqttOutput
from fedfire.watch.outbox import Outbox
from tests.support.services import Broker, Subscriber, wait_for
from tests.support.superlink import free_port


def outbox_to(port, folder):
    broker = settings.Broker(host="127.0.0.1", port=port)
    output = MqttOutput(broker, "depot", lambda: {"hall": CameraState(sees=True)})
    return closing(Outbox("mqtt", output, folder))


def alarm_with(picture, path):
    path.write_bytes(picture)
    return Event(event="alarm", camera="hall", snapshot=str(path))


def test_a_snapshot_over_the_brokers_limit_holds_up_no_alarm(tmp_path, monkeypatch):
    monkeypatch.setattr("fedfire.watch.mqtt._ACKNOWLEDGE_SECONDS", 2)
    with (
        Broker(tmp_path, "max_packet_size 5000") as broker,
        Subscriber(broker) as heard,
        outbox_to(broker.port, tmp_path) as outbox,
    ):
        wait_for(lambda: heard.last("fedfire/depot/status") == b"online")
        outbox.post(large := alarm_with(bytes(10_000), tmp_path / "large.jpg"))
        wait_for(heard.events)
        wait_for(lambda: heard.last("fedfire/depot/status") == b"online")
        outbox.post(small := alarm_with(b"small", tmp_path / "small.jpg"))
        wait_for(lambda: heard.last("fedfire/depot/cameras/hall/snapshot") == b"small")
        wait_for(lambda: [event["id"] for event in heard.events()] == [large.id, small.id])


def test_the_log_says_why_the_broker_takes_nothing(tmp_path, caplog, monkeypatch):
    monkeypatch.setattr("fedfire.watch.outbox._FAREWELL_SECONDS", 0)
    with Broker(tmp_path, "allow_anonymous false") as broker:
        for port, cause in ((broker.port, "not authorized"), (free_port(), "Connection refused")):
            with outbox_to(port, tmp_path / cause) as outbox:
                outbox.post(Event(event="fault", camera="hall"))
                wait_for(lambda cause=cause: f"Cannot deliver to mqtt ({cause})" in caplog.text)


@pytest.mark.parametrize(
    ("host", "cause"), [("broker:1883", "has a port"), ("broker..local", "empty or too long")]
)
def test_a_host_that_could_never_be_reached_is_refused(host, cause):
    with pytest.raises(ValidationError, match=cause):
        settings.Broker(host=host)
