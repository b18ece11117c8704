"""A node that is too old for its federation's rules touches nothing, and says why it abstains."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from typing import NoReturn

from fedfire.core.errors import FedfireError
from fedfire.federation.members.bundle import Bundle
from fedfire.federation.members.status import Standing, Status, own_versions
from fedfire.federation.members.watch_report import read_watch_summary
from fedfire.federation.rotation.server import PeerServer
from fedfire.federation.state import wire_pb2 as wire
from fedfire.federation.state.charter import ADMIN
from fedfire.rules import NEWEST

_LARGEST_CALL, _CALLERS = 2**16, 4

log = logging.getLogger(__name__)


def explain_until_stopped(bundle: Bundle, listen: str | None, reason: str) -> NoReturn:
    log.warning("Abstaining: %s.", reason)
    with closing(PeerServer(bundle, _Outdated(bundle, reason))) as server:
        server.open(
            listen or bundle.listening_address(bundle.charter.validators), _LARGEST_CALL, _CALLERS
        )
        while True:
            time.sleep(3600)


class _Outdated:
    def __init__(self, bundle: Bundle, reason: str) -> None:
        self._bundle, self._reason = bundle, reason

    def key_of(self, name: str) -> str | None:
        charter = self._bundle.charter
        return charter.admin_key if name == ADMIN else charter.validators.key(name)

    def status(self) -> Status:
        members = self._bundle.charter.validators.members
        return Status(
            node=self._bundle.name,
            ready=False,
            abstaining=self._reason,
            versions=own_versions(),
            newest_rules=NEWEST.version,
            watch=read_watch_summary(self._bundle.path),
            standings={name: Standing(address=member.address) for name, member in members.items()},
        )

    def gossip(self, caller: str, envelope: wire.Envelope) -> None:
        raise FedfireError(self._reason)

    def overhear(self, caller: str, envelope: wire.Envelope) -> None:
        pass

    def answer(self, caller: str, ask: wire.Ask, is_waiting: Callable[[], bool]) -> wire.Update:
        raise FedfireError(self._reason)

    def history(self, after: int) -> Iterator[wire.Piece]:
        raise FedfireError(self._reason)

    def submit(self, order: wire.SignedCommand) -> None:
        raise FedfireError(self._reason)
