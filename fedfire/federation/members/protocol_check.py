"""How members notice that they speak different protocols, and what they then say.

Each call names its protocol in a header, so that nothing else need be understood to refuse it.
"""

import logging
import time
from collections.abc import Mapping

from fedfire.federation.state.protocol import PROTOCOL

PROTOCOL_HEADER = "fedfire-protocol"

_REMEMBERED_SECONDS = 20

log = logging.getLogger(__name__)


def protocol_in(headers: Mapping[str, object]) -> int:
    """0, which is older than any, if the headers name none."""
    text = str(headers.get(PROTOCOL_HEADER, ""))[:9]
    return int(text) if text.isdecimal() else 0


def explain_mismatch(remote: str, protocol: int, local: str = "this machine") -> str:
    """The sentence for a ``remote`` party that speaks this other ``protocol``."""
    if protocol < PROTOCOL:
        return _older_than(remote, local)
    return _older_than(local, remote)


def _older_than(older: str, newer: str) -> str:
    return (
        f"{older} speaks an older protocol than {newer}, so they cannot work together; "
        f"upgrade fedfire on {older}."
    )


class RefusedCallers:
    """The members whose calls have lately been refused for their protocol."""

    def __init__(self, local: str) -> None:
        self._local = local
        self._last_calls: dict[str, tuple[int, float]] = {}

    def explain(self, caller: str, protocol: int) -> str:
        """A command or the console calls its site's node under that node's own name."""
        remote = "the caller" if caller == self._local else caller
        return explain_mismatch(remote, protocol, self._local)

    def note(self, caller: str, protocol: int) -> None:
        """A member that keeps calling is logged once."""
        if self.recent().get(caller) != protocol:
            log.warning("%s", self.explain(caller, protocol))
        self._last_calls[caller] = (protocol, time.monotonic())

    def forget(self, caller: str) -> None:
        self._last_calls.pop(caller, None)

    def recent(self) -> dict[str, int]:
        """The protocol of each."""
        now = time.monotonic()
        return {
            caller: protocol
            for caller, (protocol, called_at) in list(self._last_calls.items())
            if now - called_at < _REMEMBERED_SECONDS
        }
