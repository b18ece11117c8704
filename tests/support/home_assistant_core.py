"""Home Assistant with only its MQTT integration. It runs in Home Assistant's own Python.

It prints each change of a state as a line of JSON, and reads calls of services in the same way.
"""

import asyncio
import json
import sys
from pathlib import Path

from homeassistant import auth, bootstrap, config_entries, core, loader
from homeassistant.const import EVENT_STATE_CHANGED
from homeassistant.setup import async_setup_component


@core.callback
def report(change):
    new = change.data["new_state"]
    fields = [change.data["entity_id"], new and new.state, new and dict(new.attributes)]
    print(json.dumps(fields, default=str), flush=True)


async def main(folder, broker_port):
    Path(folder, "configuration.yaml").touch()
    hass = core.HomeAssistant(folder)
    hass.config.skip_pip = True
    loader.async_setup(hass)
    hass.config_entries = config_entries.ConfigEntries(hass, {})
    await bootstrap.async_load_base_functionality(hass)
    hass.auth = await auth.auth_manager_from_config(hass, [], [])
    hass.bus.async_listen(EVENT_STATE_CHANGED, report)
    for component in ("homeassistant", "http"):
        assert await async_setup_component(hass, component, {})
    await hass.config_entries.async_add(
        config_entries.ConfigEntry(
            domain="mqtt",
            title="broker",
            data={"broker": "127.0.0.1", "port": broker_port, "protocol": "5"},
            options={},
            version=2,
            minor_version=1,
            source="user",
            unique_id=None,
            discovery_keys={},
            subentries_data=None,
        )
    )
    assert hass.config_entries.async_loaded_entries("mqtt")
    await hass.async_start()
    while line := await asyncio.to_thread(sys.stdin.readline):
        service, entity = json.loads(line)
        await hass.services.async_call(entity.partition(".")[0], service, {"entity_id": entity})
    await hass.async_stop()


asyncio.run(main(sys.argv[1], int(sys.argv[2])))
