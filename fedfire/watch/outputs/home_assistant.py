"""The retained messages by which Home Assistant discovers a site."""

import json
from collections.abc import Mapping

from fedfire import __version__
from fedfire.watch.settings import slug

_PROBLEM = {"device_class": "problem", "entity_category": "diagnostic"}
_COMPONENTS = {
    "fire": "binary_sensor",
    "smoke": "binary_sensor",
    "fault": "binary_sensor",
    "snapshot": "image",
    "snoozed": "binary_sensor",
    "snooze": "switch",
    "acknowledge": "button",
    "real": "button",
    "false": "button",
}
_BUTTONS = {
    "acknowledge": {"icon": "mdi:check"},
    "real": {"name": "Real fire", "icon": "mdi:fire-alert"},
    "false": {"name": "False alarm", "icon": "mdi:fire-off"},
}
_TEST_SECONDS = 10


class Discovery:
    """A device for the watch, and one for each camera, whose slug is its ``key``.

    Without ``commands``, its buttons and switches are withdrawn; without ``snapshots``, its images.
    """

    def __init__(
        self, prefix: str, site: str, base: str, *, commands: bool, snapshots: bool
    ) -> None:
        self._commands, self._snapshots = commands, snapshots
        self._prefix, self._site, self._base = prefix, site, base
        self._running = {"topic": f"{base}/status"}

    def topic(self, key: str, entity: str) -> str:
        return f"{self._prefix}/{_COMPONENTS[entity]}/{self._device(key)}/{entity}/config"

    def topics(self, key: str) -> list[str]:
        return [self.topic(key, entity) for entity in _COMPONENTS]

    def site_messages(self) -> dict[str, str]:
        device, name = f"fedfire_{slug(self._site)}", f"fedfire {self._site}"
        fault = {"state_topic": f"{self._base}/fault", "name": "Fault", **_PROBLEM}
        fault["json_attributes_topic"] = f"{self._base}/faults"
        test = {"state_topic": f"{self._base}/test", "off_delay": _TEST_SECONDS}
        button = {"command_topic": f"{self._base}/command", "payload_press": "test"}
        entities: dict[tuple[str, str], Mapping[str, object]] = {
            ("binary_sensor", "watch-fault"): fault,
            ("binary_sensor", "watch-test"): test | {"name": "Test alarm", "icon": "mdi:bell-ring"},
            ("button", "watch-send-test"): button | {"name": "Send test alarm"},
        }
        return {
            f"{self._prefix}/{kind}/{device}/{entity}/config": (
                self._config(device, name, entity, particulars)
            )
            for (kind, entity), particulars in entities.items()
        }

    def camera_messages(self, name: str, *, with_smoke: bool) -> dict[str, str]:
        """Its fire and smoke sensors are unavailable while the camera is blind."""
        key = slug(name)
        topic = f"{self._base}/cameras/{key}"
        sensor = {
            "device_class": "smoke",  # It has no class for flames.
            "availability": [self._running, {"topic": f"{topic}/available"}],
            "availability_mode": "all",
        }
        entities: dict[str, Mapping[str, object]] = {
            "fire": {"state_topic": f"{topic}/fire", "icon": "mdi:fire", **sensor},
            "fault": {"state_topic": f"{topic}/fault", **_PROBLEM},
            "snapshot": {"image_topic": f"{topic}/snapshot", "content_type": "image/jpeg"},
        }
        command, snoozed = f"{topic}/command", {"state_topic": f"{topic}/snoozed"}
        entities["snoozed"] = snoozed | {"json_attributes_topic": f"{topic}/snooze"}
        entities["snooze"] = snoozed | {
            "command_topic": command,
            "icon": "mdi:bell-sleep",
            "payload_on": "snooze",
            "payload_off": "resume",
            "state_on": "ON",
            "state_off": "OFF",
        }
        for word, looks in _BUTTONS.items():
            entities[word] = {"command_topic": command, "payload_press": word, **looks}
        if with_smoke:
            entities["smoke"] = {"state_topic": f"{topic}/smoke", **sensor}
        return {
            self.topic(key, entity): self._config(self._device(key), name, entity, particulars)
            for entity, particulars in entities.items()
        }

    def _device(self, key: str) -> str:
        return f"fedfire_{slug(self._site)}_{key}"

    def _config(
        self, device: str, name: str, entity: str, particulars: Mapping[str, object]
    ) -> str:
        if "command_topic" in particulars and not self._commands:
            return ""
        if "image_topic" in particulars and not self._snapshots:
            return ""
        config = {
            "name": entity.title(),
            "unique_id": f"{device}_{entity}",
            "qos": 1,
            "availability": [self._running],
            "device": {"identifiers": [device], "name": name, "manufacturer": "fedfire"},
            "origin": {"name": "fedfire", "sw_version": __version__},
        }
        return json.dumps({**config, **particulars})
