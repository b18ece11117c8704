"""How members notice that they speak different protocols, and what they then say.

Each call names its protocol in a header, so that nothing else need be understood to refuse it.
"""

import logging
import time
from collections.abc import Mapping

from fedfire.federation.state.protocol import PROTOCOL

PROTOCOL_HEADER = "fedfire-protocol"
PROTOCOL_HEADERS = {PROTOCOL_HEADER: str(PROTOCOL)}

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


class ProtocolMismatches:
    """The members that a node or a server has lately found to speak another protocol."""

    def __init__(self, local: str) -> None:
        self._local = local
        self._protocols: dict[str, int] = {}
        self._noted_at: dict[str, float] = {}

    def explain(self, name: str, protocol: int) -> str:
        """A command or the console calls its site's node under that node's own name."""
        remote = "the caller" if name == self._local else name
        return explain_mismatch(remote, protocol, self._local)

    def note(self, name: str, protocol: int) -> None:
        """It is logged once, however often the member calls."""
        if self._protocols.get(name) != protocol:
            log.warning("%s", self.explain(name, protocol))
        self._noted_at[name] = time.monotonic()
        self._protocols[name] = protocol

    def forget(self, name: str) -> None:
        self._protocols.pop(name, None)

    def recent(self) -> dict[str, int]:
        """The protocol of each."""
        now = time.monotonic()
        return {
            name: protocol
            for name, protocol in list(self._protocols.items())
            if now - self._noted_at[name] < _REMEMBERED_SECONDS
        }
