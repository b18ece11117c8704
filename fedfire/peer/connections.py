"""A node's connections to the current members, and what it last heard from each."""

import time
from collections.abc import Mapping
from concurrent.futures import Future
from dataclasses import dataclass

from fedfire.consensus import wire_pb2 as wire
from fedfire.consensus.charter import ValidatorSet
from fedfire.errors import FedfireError
from fedfire.federation.bundle import Bundle
from fedfire.peer.client import GOSSIP_SECONDS, CoalescingSender, PeerClient

_SILENCE_SECONDS = 5


@dataclass
class _Connection:
    peer: PeerClient
    chatter: CoalescingSender
    freight: CoalescingSender  # Apart, so that votes need not wait for a block on a thin link.
    heard_at: float
    committed: int = 0

    def close(self) -> None:
        self.chatter.close()
        self.freight.close()
        self.peer.close()


class Connections:
    """``routes`` replaces the advertised addresses of some peers, as seen from this node."""

    def __init__(self, bundle: Bundle, routes: Mapping[str, str], largest_message: int) -> None:
        self._bundle, self._routes, self._largest = bundle, routes, largest_message
        self._lines: dict[str, _Connection] = {}

    def follow(self, validators: ValidatorSet) -> None:
        wanted = {name: self._routes.get(name, m.address) for name, m in validators.members.items()}
        wanted.pop(self._bundle.name, None)
        lines = {}
        for name, line in self._lines.items():
            if wanted.get(name) == line.peer.address:
                lines[name] = line
            else:
                line.close()
        patience = 2 * self._bundle.charter.settings.timeout + GOSSIP_SECONDS
        for name in wanted.keys() - lines.keys():
            peer = PeerClient(self._bundle, name, wanted[name], self._largest)
            couriers = (
                CoalescingSender(peer, GOSSIP_SECONDS),
                CoalescingSender(peer, patience, tries=10),
            )
            lines[name] = _Connection(peer, *couriers, time.monotonic())
        self._lines = lines

    def close(self) -> None:
        self.follow(ValidatorSet(members={}, voters=[]))

    def peer(self, name: str) -> PeerClient:
        return self._lines[name].peer

    def collect(self, name: str, ask: wire.Ask) -> "Future[wire.Update]":
        """A block may have revoked or moved that member since the coordinator listed it."""
        try:
            return self.peer(name).collect(ask, self._bundle.charter.settings.timeout)
        except (KeyError, ValueError):  # The latter is gRPC's word for a closed channel.
            failed: Future[wire.Update] = Future()
            failed.set_exception(FedfireError(f"{name} is no longer a member."))
            return failed

    def tell(self, envelope: wire.Envelope) -> None:
        for line in self._lines.values():
            line.chatter.post(envelope)

    def propose(self, envelope: wire.Envelope) -> None:
        for line in self._lines.values():
            line.freight.post(envelope)

    def heard(self, name: str, committed: int) -> None:
        if line := self._lines.get(name):
            line.heard_at, line.committed = time.monotonic(), committed

    def is_silent(self, name: str) -> bool:
        line = self._lines.get(name)
        return line is not None and time.monotonic() - line.heard_at > _SILENCE_SECONDS

    def ahead_of(self, height: int) -> list[PeerClient]:
        return [line.peer for line in self._lines.values() if line.committed > height]
