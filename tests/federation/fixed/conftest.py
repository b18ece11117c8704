"""A fixed server's port in this process, without a SuperLink behind it."""

from contextlib import closing
from types import SimpleNamespace

import pytest

from fedfire.core.address import Address
from fedfire.federation.admin.founding import provision
from fedfire.federation.fixed.call_handler import CallHandler
from fedfire.federation.fixed.state_store import StateStore
from fedfire.federation.members.bundle import Bundle
from fedfire.federation.superlink.proxy import FleetProxy
from tests.support.superlink import free_port
from tests.support.tiny import tiny_dataset, tiny_settings


@pytest.fixture
def idle(tmp_path):
    address = f"127.0.0.1:{free_port()}"
    sites = {f"node-{number}": address for number in range(4)}
    folder = tmp_path / "bundles"
    provision(folder, sites, tiny_settings(), dataset=tiny_dataset(tmp_path), server=address)
    server = Bundle(folder / "server")
    store = StateStore(server)
    handler = CallHandler(server, store)
    with closing(FleetProxy(Address.parse(address), server.path, [handler.route])):
        yield SimpleNamespace(
            admin=Bundle(folder / "admin"),
            site=Bundle(folder / "node-0"),
            server=server,
            store=store,
            handler=handler,
        )
