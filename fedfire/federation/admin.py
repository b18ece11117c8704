"""Asks a federation how it is, and gives it the admin's orders."""

import time
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from typing import Literal

import grpc
from pydantic import ValidationError

from fedfire.consensus import wire_pb2 as wire
from fedfire.consensus.charter import AdminCommand, Member
from fedfire.errors import FedfireError
from fedfire.federation.bundle import Bundle
from fedfire.federation.status import Status
from fedfire.peer.client import PeerClient
from fedfire.rounds.participation import quorum

_CALL_SECONDS, _LARGEST_STATUS = 5, 2**20


class AdminClient:
    """``routes`` replaces advertised addresses. Newer ones are learnt from what nodes say.

    For each member, ``heard_at`` has the time of its last answer, and ``troubles`` the last error.
    """

    def __init__(self, bundle: Bundle, routes: Mapping[str, str] | None = None) -> None:
        self._bundle, self._routes = bundle, routes or {}
        self._addresses = {n: m.address for n, m in bundle.charter.validators.members.items()}
        self.heard_at: dict[str, float] = {}
        self.troubles: dict[str, str] = {}

    def survey(self) -> dict[str, Status | None]:
        """What each member says, or None where it does not answer."""
        statuses = self._ask(self._addresses | dict(self._routes))
        if any(statuses.values()):
            known, self._addresses = (
                self._addresses,
                {n: s.address for n, s in view(statuses).standings.items()},
            )
            news = {
                n: a
                for n, a in self._addresses.items()
                if known.get(n) != a and n not in self._routes
            }
            statuses |= self._ask(news)
        return {name: statuses.get(name) for name in self._addresses}

    def wait_until(
        self, is_done: Callable[[dict[str, Status | None]], bool], seconds: float
    ) -> bool:
        deadline = time.monotonic() + seconds
        while not (done := is_done(self.survey())) and time.monotonic() < deadline:
            time.sleep(0.25)
        return done

    def await_end(self, patience: float) -> None:
        """Until every member that answers has the campaign's model.

        Raises if the run has failed, or if too few have answered for ``patience`` seconds.
        """
        hopeful_at = time.monotonic()
        while not (any((statuses := self.survey()).values()) and _has_ended(view(statuses))):
            if self.can_go_on(statuses):
                hopeful_at = time.monotonic()
            elif time.monotonic() - hopeful_at > patience:
                missing = ", ".join(name for name, own in statuses.items() if not own)
                raise FedfireError(f"The campaign cannot go on without {missing}; see their logs.")
            time.sleep(0.5)
        self.wait_until(lambda s: all(own.model for own in s.values() if own), patience)

    def can_go_on(self, statuses: Mapping[str, Status | None]) -> bool:
        if not any(statuses.values()) or not (common := view(statuses)).campaign:
            return all(statuses.values())
        voters = [name for name, standing in common.standings.items() if standing.votes]
        return sum(bool(statuses.get(name)) for name in voters) >= quorum(len(voters))

    def order(
        self,
        action: Literal["start", "join", "revoke", "reinstate"],
        seconds: float,
        node: str | None = None,
        member: Member | None = None,
    ) -> None:
        """Returns once it is committed."""
        self._bundle.require_admin()
        order = AdminCommand(
            serial=view(self.survey()).orders + 1, action=action, node=node, member=member
        )
        if not self._submit(sign_command(self._bundle, order)):
            raise FedfireError("No node took the order, perhaps as another is waiting; try again.")
        if not self.wait_until(
            lambda s: any(s.values()) and view(s).orders >= order.serial, seconds
        ):
            raise FedfireError(
                "The order is with the nodes but not yet committed; it will be once a quorum is "
                "up, which `fedfire federation status` shows."
            )

    def _submit(self, order: wire.Order) -> bool:
        for name, address in (self._addresses | dict(self._routes)).items():
            with self._peer(name, address) as peer, suppress(grpc.RpcError):
                peer.submit(order, _CALL_SECONDS)
                return True
        return False

    def _ask(self, addresses: Mapping[str, str]) -> dict[str, Status | None]:
        def ask(name: str) -> Status | None:
            with self._peer(name, addresses[name]) as peer, suppress(ValidationError):
                try:
                    answer, self.heard_at[name] = peer.status(_CALL_SECONDS), time.time()
                    return Status.model_validate_json(answer)
                except grpc.RpcError as error:
                    self.troubles[name] = f"{name} does not answer ({error.details()!s:.200})."
            return None

        with ThreadPoolExecutor(16) as pool:
            return dict(zip(addresses, pool.map(ask, addresses), strict=True))

    def _peer(self, name: str, address: str) -> closing[PeerClient]:
        return closing(PeerClient(self._bundle, name, address, _LARGEST_STATUS))


def sign_command(admin: Bundle, order: AdminCommand) -> wire.Order:
    signed = wire.Order(content=order.model_dump_json().encode())
    admin.domain.sign(signed, admin.key)
    return signed


def _has_ended(status: Status) -> bool:
    return bool(status.campaign) and not status.training


def view(statuses: Mapping[str, Status | None]) -> Status:
    """The median node's, by progress, so that one liar cannot set it."""
    answers = sorted(
        filter(None, statuses.values()), key=lambda status: (status.committed, status.orders)
    )
    if not answers:
        raise FedfireError(
            "No node answers; start the members, or ask `fedfire federation doctor` why."
        )
    return answers[len(answers) // 2]
