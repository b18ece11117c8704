"""What a node last heard from each member, and from callers that it does not know."""

import math
import re
from collections.abc import Callable, Collection
from dataclasses import dataclass

from fedfire.federation.state import wire_pb2 as wire
from fedfire.federation.state.charter import ADDRESS, ValidatorSet

SILENCE_SECONDS = 5
_FORGOTTEN_BLOCKS, _SECONDS_BETWEEN_WISHES = 2, 60
_MAX_STRANGERS = 16


@dataclass
class Contact:
    """``address`` is the one that this node knows, ``advertised`` the one that the peer gives."""

    address: str
    since: float
    heard_at: float | None = None
    advertised: str = ""
    version: str = ""
    committed: int = 0
    silent_through: int = 0
    wished_at: float = -math.inf


class Contacts:
    def __init__(self, clock: Callable[[], float]) -> None:
        self._clock = clock
        self.everyone: Collection[str] = ()
        self.members: dict[str, Contact] = {}
        self._strangers: dict[str, Contact] = {}
        self.blocks_wanted_through = 0

    def follow(self, validators: ValidatorSet, me: str) -> None:
        self.everyone, known = validators.members, self.members
        self.members = {}
        for name, member in validators.members.items():
            if name != me:
                self.members[name] = known.get(name) or Contact(member.address, self._clock())
                self.members[name].address = member.address

    def heard(self, name: str, envelope: wire.Envelope, height: int) -> None:
        """Blocks for a member's sake are granted once a minute, or it could keep all busy."""
        contact = self._noted(self.members[name], envelope)
        contact.silent_through = envelope.silent_through
        wish = min(envelope.silent_through, height + _FORGOTTEN_BLOCKS)
        is_news = envelope.committed == height and wish > max(height, self.blocks_wanted_through)
        if is_news and self._clock() > contact.wished_at + _SECONDS_BETWEEN_WISHES:
            contact.wished_at, self.blocks_wanted_through = self._clock(), wish

    def heard_stranger(self, name: str, envelope: wire.Envelope) -> None:
        """The CA knows it, so it may have joined in blocks that this node lacks."""
        self._strangers.pop(name, None)
        contact = self._noted(Contact("", self._clock()), envelope)
        if address := contact.advertised or (name in self.members and self.members[name].address):
            contact.address, self._strangers[name] = address, contact
        self._strangers = dict(list(self._strangers.items())[-_MAX_STRANGERS:])

    def is_silent(self, name: str) -> bool:
        return name in self.members and self._is_silent(self.members[name])

    def will_not_propose(self, name: str, height: int) -> bool:
        contact = self.members.get(name)
        return bool(contact and (self._is_silent(contact) or contact.silent_through >= height))

    def seconds_since(self, name: str) -> float | None:
        contact = self.members.get(name)
        return None if not contact or contact.heard_at is None else self._clock() - contact.heard_at

    def ahead_of(self, height: int) -> dict[str, Contact]:
        return {
            name: contact
            for name, contact in (*self._strangers.items(), *self.members.items())
            if contact.committed > height and not self._is_stale(contact)
        }

    def _noted(self, contact: Contact, envelope: wire.Envelope) -> Contact:
        contact.heard_at, contact.committed = self._clock(), envelope.committed
        contact.version = envelope.version[:64]
        if envelope.address != contact.advertised and re.fullmatch(ADDRESS, envelope.address[:300]):
            contact.advertised = envelope.address[:300]
        return contact

    def _is_silent(self, contact: Contact) -> bool:
        return self._clock() - (contact.heard_at or contact.since) > SILENCE_SECONDS

    def _is_stale(self, contact: Contact) -> bool:
        return self._clock() - (contact.heard_at or contact.since) > 12 * SILENCE_SECONDS
