"""The retained messages by which Home Assistant discovers a site's cameras."""

import json
from collections.abc import Iterable

from fedfire import __version__
from fedfire.watch.settings import slug


def discovery(prefix: str, site: str, base: str, cameras: Iterable[str]) -> dict[str, str]:
    """A device for each camera. Its fire sensor is unavailable while the camera is blind."""
    messages = {}
    for name in cameras:
        topic, device = f"{base}/cameras/{slug(name)}", f"fedfire_{slug(site)}_{slug(name)}"
        running = {"topic": f"{base}/status"}
        entities: dict[tuple[str, str], dict[str, object]] = {
            ("binary_sensor", "fire"): {
                "state_topic": f"{topic}/fire",
                "device_class": "smoke",  # It has no class for flames.
                "icon": "mdi:fire",
                "availability": [running, {"topic": f"{topic}/available"}],
                "availability_mode": "all",
            },
            ("binary_sensor", "fault"): {
                "state_topic": f"{topic}/fault",
                "device_class": "problem",
                "entity_category": "diagnostic",
            },
            ("image", "snapshot"): {
                "image_topic": f"{topic}/snapshot",
                "content_type": "image/jpeg",
            },
        }
        for (component, entity), particulars in entities.items():
            config = {
                "name": entity.title(),
                "unique_id": f"{device}_{entity}",
                "qos": 1,
                "availability": [running],
                "device": {"identifiers": [device], "name": name, "manufacturer": "fedfire"},
                "origin": {"name": "fedfire", "sw_version": __version__},
            }
            messages[f"{prefix}/{component}/{device}/{entity}/config"] = json.dumps(
                config | particulars
            )
    return messages
