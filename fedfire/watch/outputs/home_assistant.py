"""What Home Assistant needs: retained messages to discover a site by, and time to see an alarm."""

import json
import math
from collections.abc import Mapping

from fedfire import __version__
from fedfire.watch.settings import slug

# It tries to reconnect every ten seconds, and announces itself once it has subscribed.
_RECONNECT_SECONDS, _READ_SECONDS = 30, 5
_PROBLEM = {"device_class": "problem", "entity_category": "diagnostic"}
_COMPONENTS = {
    "fire": "binary_sensor",
    "smoke": "binary_sensor",
    "fault": "binary_sensor",
    "snapshot": "image",
}


class Discovery:
    """A device for the watch, and one for each camera, whose slug is its ``key``."""

    def __init__(self, prefix: str, site: str, base: str) -> None:
        self._prefix, self._site, self._base = prefix, site, base
        self._running = {"topic": f"{base}/status"}

    def topic(self, key: str, entity: str) -> str:
        return f"{self._prefix}/{_COMPONENTS[entity]}/{self._device(key)}/{entity}/config"

    def topics(self, key: str) -> list[str]:
        return [self.topic(key, entity) for entity in _COMPONENTS]

    def site_messages(self) -> dict[str, str]:
        device = f"fedfire_{slug(self._site)}"
        entity = {"state_topic": f"{self._base}/fault", "name": "Fault", **_PROBLEM}
        entity["json_attributes_topic"] = f"{self._base}/faults"
        config = self._config(device, f"fedfire {self._site}", "watch-fault", entity)
        return {f"{self._prefix}/binary_sensor/{device}/watch-fault/config": config}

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
        config = {
            "name": entity.title(),
            "unique_id": f"{device}_{entity}",
            "qos": 1,
            "availability": [self._running],
            "device": {"identifiers": [device], "name": name, "manufacturer": "fedfire"},
            "origin": {"name": "fedfire", "sw_version": __version__},
        }
        return json.dumps({**config, **particulars})


class AlarmHolds:
    """Keeps a sensor on after its alarm has cleared, until Home Assistant can have seen it."""

    def __init__(self) -> None:
        self._held_until: dict[str, float] = {}
        self._missed: set[str] = set()
        self._back_by, self._is_away = -math.inf, False

    def broker_is_back(self, now: float) -> None:
        self._back_by = now + _RECONNECT_SECONDS
        self._held_until = {s: self._back_by for s, end in self._held_until.items() if end > now}

    def alarm(self, sensor: str, now: float, *, is_late: bool) -> None:
        if is_late or now < self._back_by:
            self._held_until[sensor] = now + _RECONNECT_SECONDS
        if self._is_away:
            self._missed.add(sensor)

    def gone(self) -> None:
        self._is_away = True

    def born(self, now: float) -> None:
        """Alarms from its absence trip their sensors again."""
        held = {sensor for sensor in self._held_until if self.is_held(sensor, now)}
        self._held_until = dict.fromkeys(held | self._missed, now + _READ_SECONDS)
        self._missed, self._back_by, self._is_away = set(), -math.inf, False

    def is_held(self, sensor: str, now: float) -> bool:
        return now < self._held_until.get(sensor, -math.inf)
