"""The admin's client of a rotating federation."""

from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import grpc
from pydantic import ValidationError

from fedfire.consensus import wire_pb2 as wire
from fedfire.federation.admin import AdminClient, view
from fedfire.federation.bundle import Bundle
from fedfire.federation.status import Status
from fedfire.peer.client import PeerClient

_CALL_SECONDS, _LARGEST_STATUS = 5, 2**20


class PeerAdminClient(AdminClient):
    """``routes`` replaces advertised addresses. Newer ones are learnt from what nodes say."""

    def __init__(self, bundle: Bundle, routes: Mapping[str, str] | None = None) -> None:
        super().__init__(bundle)
        self._routes = dict(routes or {})
        self._addresses = {n: m.address for n, m in bundle.charter.validators.members.items()}

    def survey(self) -> dict[str, Status | None]:
        statuses = self._ask(self._addresses | self._routes)
        if any(statuses.values()):
            known = self._addresses
            self._addresses = {n: s.address for n, s in view(statuses).standings.items()}
            moved = {n: a for n, a in self._addresses.items() if known.get(n) != a}
            statuses |= self._ask({n: a for n, a in moved.items() if n not in self._routes})
        return {name: statuses.get(name) for name in self._addresses}

    def _submit(self, command: wire.Order) -> bool:
        for name, address in (self._addresses | self._routes).items():
            if self._submit_to(name, address, command):
                return True
        return False

    def _ask(self, addresses: Mapping[str, str]) -> dict[str, Status | None]:
        with ThreadPoolExecutor(16) as pool:
            answers = pool.map(self._status_of, addresses, addresses.values())
            return dict(zip(addresses, answers, strict=True))

    def _status_of(self, name: str, address: str) -> Status | None:
        with self._peer(name, address) as peer, suppress(ValidationError):
            try:
                answer, self.heard_at[name] = peer.status(_CALL_SECONDS), self._time()
                return Status.model_validate_json(answer)
            except grpc.RpcError as error:
                self.troubles[name] = f"{name} does not answer ({error.details()!s:.200})."
        return None

    def _submit_to(self, name: str, address: str, command: wire.Order) -> bool:
        with self._peer(name, address) as peer, suppress(grpc.RpcError):
            peer.submit(command, _CALL_SECONDS)
            return True
        return False

    def _peer(self, name: str, address: str) -> closing[PeerClient]:
        return closing(PeerClient(self._bundle, name, address, _LARGEST_STATUS))
