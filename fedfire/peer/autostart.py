"""Starts a rotating federation's first campaign, if its founder has ordered that in advance."""

import time
from collections.abc import Mapping
from contextlib import suppress

from fedfire.errors import FedfireError
from fedfire.federation.admin import Console
from fedfire.federation.bundle import Bundle
from fedfire.federation.status import Status
from fedfire.peer.server import Desk


def open_when_ready(bundle: Bundle, routes: Mapping[str, str], own: Desk) -> None:
    console = Console(bundle, routes)
    with suppress(FedfireError):  # The node is stopping, or another order has come first.
        while bundle.opening_order:
            if (status := Status.model_validate_json(own.status_json())).orders:
                return
            statuses = console.survey() | {bundle.name: status}
            if all(each and each.ready for each in statuses.values()):
                own.submit(bundle.opening_order)
            time.sleep(1)
