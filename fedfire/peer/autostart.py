"""Starts a rotating federation's first campaign, if its founder has ordered that in advance."""

import time
from collections.abc import Mapping
from contextlib import suppress

from fedfire.errors import FedfireError
from fedfire.federation.admin import AdminClient
from fedfire.federation.bundle import Bundle
from fedfire.federation.status import Status
from fedfire.peer.server import PeerHandler


def open_when_ready(bundle: Bundle, routes: Mapping[str, str], own: PeerHandler) -> None:
    console = AdminClient(bundle, routes)
    with suppress(FedfireError):  # The node is stopping, or another order has come first.
        while bundle.start_command:
            if (status := Status.model_validate_json(own.status_json())).orders:
                return
            statuses = console.survey() | {bundle.name: status}
            if all(each and each.ready for each in statuses.values()):
                own.submit(bundle.start_command)
            time.sleep(1)
