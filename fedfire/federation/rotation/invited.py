"""How an invited site is let into a rotating federation: by its peers, and by a block."""

import logging
import time
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress

import grpc
from pydantic import ValidationError

from fedfire.core.errors import FedfireError
from fedfire.core.formatting import listed, visible
from fedfire.federation.members.bundle import FOUNDING_KEY, Bundle
from fedfire.federation.members.joining import acceptance_of, not_of_the_federation
from fedfire.federation.members.protocol_check import explain_mismatch
from fedfire.federation.members.status import SpokenProtocol, Status
from fedfire.federation.rotation.daemon import Daemon
from fedfire.federation.rotation.peer_client import (
    MAX_PIECE_BYTES,
    PeerClient,
    has_foreign_certificate,
)
from fedfire.federation.state.invitations import ALTERED, Acceptance
from fedfire.federation.state.protocol import PROTOCOL
from fedfire.rounds.participation import quorum

_CALL_SECONDS = 5
_POLL_SECONDS = 1
_MAX_REASON_LENGTH = 200

log = logging.getLogger(__name__)


class InvitedPeer:
    """A site that presents its acceptance to the members, before its node does.

    ``answering`` are those that have just admitted its call. With ``has_node`` it has joined
    before, so a node that answers under its name may be its own.
    """

    def __init__(
        self, bundle: Bundle, routes: Mapping[str, str], acceptance: Acceptance, *, has_node: bool
    ) -> None:
        self.answering: dict[str, Status] = {}
        self._bundle = bundle
        self._acceptance = acceptance
        self._name = acceptance.terms.name
        self._has_node = has_node
        self._is_founder = bool(bundle.founding_key())
        members = (bundle.checkpoint() or bundle.charter).validators.members
        self._addresses = {
            name: routes.get(name, member.address) for name, member in members.items()
        }

    def present(self, seconds: float) -> bool:
        """Whether it is a member. If not, it is a founder without whose vote nothing commits."""
        deadline = time.monotonic() + seconds
        while True:
            self._survey()
            if self._is_confirmed():
                return True
            if self._is_founder:
                self._check_as_founder()
            self._submit()
            if self._is_founder and not self._can_commit():
                return False
            if not self.answering:
                raise FedfireError(
                    f"No member answers at {listed(list(self._addresses.values()))}; ask the admin "
                    "whether they run, and then join again with the same invitation."
                )
            if time.monotonic() > deadline:
                raise FedfireError(
                    "The members have not let this site in yet, as too few of them run; join "
                    "again later with the same invitation."
                )
            time.sleep(_POLL_SECONDS)

    @contextmanager
    def peer(self, name: str) -> Iterator[PeerClient]:
        client = PeerClient(self._bundle, name, self._addresses[name], MAX_PIECE_BYTES)
        with closing(client):
            yield client

    def _survey(self) -> None:
        """Raises if no fewer refuse than admit, so that one member alone decides nothing."""
        with ThreadPoolExecutor(16) as pool:
            answers = dict(zip(self._addresses, pool.map(self._ask, self._addresses), strict=True))
        self.answering = {
            name: answer for name, answer in answers.items() if isinstance(answer, Status)
        }
        refusals = [answer for answer in answers.values() if isinstance(answer, FedfireError)]
        if refusals and len(refusals) >= len(self.answering):
            raise refusals[0]

    def _ask(self, name: str) -> Status | FedfireError | None:
        try:
            with self.peer(name) as peer:
                answer = peer.status(_CALL_SECONDS)
            protocol = SpokenProtocol.model_validate_json(answer).protocol
            if protocol != PROTOCOL:
                return FedfireError(explain_mismatch(name, protocol))
            return Status.model_validate_json(answer)
        except ValidationError:
            return None
        except grpc.RpcError as error:
            details = error.details() or ""
            if error.code() == grpc.StatusCode.PERMISSION_DENIED:
                return FedfireError(visible(details[:_MAX_REASON_LENGTH]))
            if has_foreign_certificate(error):
                return not_of_the_federation(self._addresses[name])
            return None

    def _check_as_founder(self) -> None:
        """What the members would check, if they were there yet."""
        if self._name in self.answering and not self._has_node:
            raise FedfireError(
                f"A node already runs as {self._name}, so this invitation counts as used; if that "
                "was not meant, stop that node and ask the admin for a new one."
            )
        admin_key = self._bundle.charter.admin_key
        if not (self.answering or self._acceptance.is_authentic(self._bundle.domain, admin_key)):
            raise FedfireError(ALTERED)

    def _is_confirmed(self) -> bool:
        member = self._acceptance.member
        confirmations = 0
        for status in self.answering.values():
            standing = status.standings.get(self._name)
            if standing and (standing.key, standing.address) == (member.key, member.address):
                confirmations += 1
        return 2 * confirmations > len(self.answering)

    def _can_commit(self) -> bool:
        voters = (self._bundle.checkpoint() or self._bundle.charter).validators.voters
        return len(self.answering.keys() & set(voters)) >= quorum(len(voters))

    def _submit(self) -> None:
        """Another command may take the serial. The next attempt then has the one after."""
        for name, status in self.answering.items():
            with self.peer(name) as peer, suppress(grpc.RpcError):
                peer.submit(self._acceptance.signed_command(status.commands + 1), _CALL_SECONDS)


def replace_founding_key(bundle: Bundle, daemon: Daemon) -> None:
    """For a thread beside a founder's node: it offers the site's key until a block has taken it."""
    acceptance = acceptance_of(bundle)
    if not acceptance or not bundle.founding_key():
        return
    while daemon.federation.key_of(bundle.name) != acceptance.member.key:
        federation = daemon.federation
        try:
            bundle.state_machine.check_invitation(federation, acceptance, time.time())
        except FedfireError as error:
            if daemon.federation is federation:  # Or that block has just come.
                log.error("The federation cannot take this site's key. %s", error)
                return
        with suppress(FedfireError):  # Another command has that serial.
            daemon.submit(acceptance.signed_command(federation.control.commands + 1))
        time.sleep(_POLL_SECONDS)
    with suppress(OSError):  # The key is void, wherever it lies.
        (bundle.path / FOUNDING_KEY).unlink()
    log.info("The federation has taken this site's own key.")
