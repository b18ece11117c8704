"""Home Assistant's entities, used as their discovery messages say, through a real broker."""

import json
import signal

from tests.support.console import Site
from tests.support.services import Broker, Subscriber, wait_for

HALL = "fedfire/depot/cameras/hall"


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

        use(switch := config("switch", "snooze"), "payload_on")
        wait_for(lambda: heard.last(switch["state_topic"]) == b"ON")
        wait_for(lambda: json.loads(heard.last(f"{HALL}/snooze")).get("by") == "MQTT")
        with site.burning(api):
            assert heard.last(f"{HALL}/fire") == b"None"
            use(switch, "payload_off")
            wait_for(lambda: heard.last(f"{HALL}/fire") == b"ON")

        use(config("button", "watch-send-test", "fedfire_depot"))
        sensor = config("binary_sensor", "watch-test", "fedfire_depot")
        wait_for(lambda: heard.last(sensor["state_topic"]) == b"ON")
