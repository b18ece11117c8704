"""Starts a rotating federation's first campaign, if its admin has signed that in advance."""

import time
from collections.abc import Mapping
from contextlib import suppress

from fedfire.core.errors import FedfireError
from fedfire.federation.members.bundle import Bundle
from fedfire.federation.rotation.admin import PeerAdminClient
from fedfire.federation.rotation.server import PeerHandler


def start_when_ready(bundle: Bundle, routes: Mapping[str, str], own: PeerHandler) -> None:
    client = PeerAdminClient(bundle, routes)
    with suppress(FedfireError):  # The node is stopping, or another command has come first.
        while bundle.start_command:
            if (status := own.status()).orders:
                return
            statuses = client.survey() | {bundle.name: status}
            if all(each and each.ready for each in statuses.values()):
                own.submit(bundle.start_command)
            time.sleep(1)
