"""Home Assistant's entities, used as their discovery messages say, through a real broker."""

import json
import signal
from functools import partial

import pytest

from tests.support.console import Site
from tests.support.home_assistant import HomeAssistant, needs_home_assistant, only_loopback
from tests.support.services import Broker, Subscriber, wait_for

HALL = "fedfire/depot/cameras/hall"


@pytest.mark.slow
def test_commands_work_only_once_they_are_switched_on(tmp_path):
    def config(kind, entity, device="fedfire_depot_hall"):
        topic = f"homeassistant/{kind}/{device}/{entity}/config"
        return json.loads(wait_for(lambda: heard.last(topic)))

    def use(entity, payload="payload_press"):
        heard.publish(entity["command_topic"], entity[payload])

    with (
        Broker(tmp_path) as broker,
        Subscriber(broker) as heard,
        Site(tmp_path, f'[mqtt]\nhost = "127.0.0.1"\nport = {broker.port}') as site,
        site.client() as api,
    ):
        incident = site.incident(site.sign_in(api))["id"]
        wait_for(lambda: "clear" in [event["event"] for event in heard.events()])
        assert not any(b"command_topic" in message.payload for message in heard.messages[:])
        heard.publish(f"{HALL}/command", "snooze", retain=True)

        site.config.write_text(site.config.read_text().replace("[mqtt]", "[mqtt]\ncommands = true"))
        site.watch.process.send_signal(signal.SIGHUP)
        heard.publish(config("button", "real")["command_topic"], "nonsense")
        use(config("button", "acknowledge"))
        wait_for(lambda: site.logged("acknowledged", incident=incident, by="MQTT"))
        assert not site.logged("snoozed")
        use(config("button", "false"))
        wait_for(lambda: site.logged("verdict", incident=incident, verdict="false"))

        switch = config("switch", "snooze")
        use(switch, "payload_on")
        wait_for(lambda: heard.last(switch["state_topic"]) == b"ON")
        wait_for(lambda: json.loads(heard.last(f"{HALL}/snooze")).get("by") == "MQTT")
        with site.burning(api):
            assert heard.last(f"{HALL}/fire") == b"None"
            use(switch, "payload_off")
            wait_for(lambda: heard.last(f"{HALL}/fire") == b"ON")

        use(config("button", "watch-send-test", "fedfire_depot"))
        sensor = config("binary_sensor", "watch-test", "fedfire_depot")
        wait_for(lambda: heard.last(sensor["state_topic"]) == b"ON")


@needs_home_assistant
@pytest.mark.slow
def test_the_real_home_assistant_acknowledges_judges_snoozes_and_tests(tmp_path):
    with (
        only_loopback(),
        Broker(tmp_path) as broker,
        HomeAssistant(tmp_path, broker) as home,
        Site(
            tmp_path, f'[mqtt]\nhost = "127.0.0.1"\nport = {broker.port}\ncommands = true'
        ) as site,
        site.client() as api,
    ):
        fire = "binary_sensor.depot_hall_fire"
        home.until(fire, "off")
        home.until("button.fedfire_depot_send_test_alarm", "unknown")
        with site.burning(site.sign_in(api)) as incident:
            home.until(fire, "on")
            for button, kind, facts in (
                ("acknowledge", "acknowledged", {}),
                ("false_alarm", "verdict", {"verdict": "false"}),
                ("real_fire", "verdict", {"verdict": "real"}),
            ):
                home.call("press", f"button.depot_hall_{button}")
                wait_for(partial(site.logged, kind, incident=incident["id"], **facts))
            home.call("turn_on", "switch.depot_hall_snooze")
            home.until("binary_sensor.depot_hall_snoozed", "on")
            home.until(fire, "unknown")
            home.call("turn_off", "switch.depot_hall_snooze")
            home.until(fire, "on")
        home.call("press", "button.fedfire_depot_send_test_alarm")
        wait_for(lambda: "on" in home.history["binary_sensor.fedfire_depot_test_alarm"])
