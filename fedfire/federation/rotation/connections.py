"""A node's connections to the current members."""

from collections.abc import Mapping
from concurrent.futures import Future
from dataclasses import dataclass

from fedfire.core.errors import FedfireError
from fedfire.federation.members.bundle import Bundle
from fedfire.federation.rotation.client import GOSSIP_SECONDS, CoalescingSender, PeerClient
from fedfire.federation.state import wire_pb2 as wire
from fedfire.federation.state.charter import ValidatorSet


@dataclass
class _Connection:
    peer: PeerClient
    votes: CoalescingSender
    blocks: CoalescingSender  # Apart, so that votes need not wait for a block on a thin link.

    def close(self) -> None:
        self.votes.close()
        self.blocks.close()
        self.peer.close()


class Connections:
    """``routes`` replaces the advertised addresses of some peers, as seen from this node."""

    def __init__(self, bundle: Bundle, routes: Mapping[str, str]) -> None:
        self._bundle, self._routes, self._limits = bundle, routes, (0, 0.0)
        self._connections: dict[str, _Connection] = {}

    def follow(self, validators: ValidatorSet, largest_message: int, timeout: float) -> None:
        wanted = {name: self._routes.get(name, m.address) for name, m in validators.members.items()}
        wanted.pop(self._bundle.name, None)
        connections = {}
        for name, connection in self._connections.items():
            if wanted.get(name) == connection.peer.address and self._limits == (
                largest_message,
                timeout,
            ):
                connections[name] = connection
            else:
                connection.close()
        self._limits, patience = (largest_message, timeout), 2 * timeout + GOSSIP_SECONDS
        for name in wanted.keys() - connections.keys():
            peer = PeerClient(self._bundle, name, wanted[name], largest_message)
            senders = (
                CoalescingSender(peer, GOSSIP_SECONDS),
                CoalescingSender(peer, patience, tries=10),
            )
            connections[name] = _Connection(peer, *senders)
        self._connections = connections

    def close(self) -> None:
        self.follow(ValidatorSet(members={}, voters=[]), *self._limits)

    @property
    def refusing(self) -> list[str]:
        """The peers that do not take this node for a member."""
        return [name for name, own in self._connections.items() if own.votes.is_refused]

    def peer(self, name: str) -> PeerClient:
        return self._connections[name].peer

    def collect(self, name: str, ask: wire.Ask) -> "Future[wire.Update]":
        """A block may have revoked or moved that member since the coordinator listed it."""
        try:
            return self.peer(name).collect(ask, self._limits[1])
        except (KeyError, ValueError):  # The latter is gRPC's word for a closed channel.
            failed: Future[wire.Update] = Future()
            failed.set_exception(FedfireError(f"{name} is no longer a member."))
            return failed

    def tell(self, envelope: wire.Envelope) -> None:
        for connection in self._connections.values():
            connection.votes.post(envelope)

    def propose(self, envelope: wire.Envelope) -> None:
        for connection in self._connections.values():
            connection.blocks.post(envelope)
