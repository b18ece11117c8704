"""Members' calls to the server itself, beside Flower's: what they carry, and the caller's end."""

import json
import ssl
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

import httpx
from pydantic import ValidationError

from fedfire.core.errors import FedfireError
from fedfire.core.formatting import listed
from fedfire.core.storage import Record
from fedfire.federation.admin.client import AdminClient, send_files
from fedfire.federation.admin.diagnosis import Statuses, view
from fedfire.federation.admin.summary import FederationSummary, summarize, survey
from fedfire.federation.members.bundle import AUTHORITY, Bundle
from fedfire.federation.members.pki import host_name
from fedfire.federation.members.routes import saved_routes
from fedfire.federation.members.shared_files import CHUNK_BYTES
from fedfire.federation.members.status import Presence, Status
from fedfire.federation.rotation.admin import PeerAdminClient
from fedfire.federation.state import wire_pb2 as wire
from fedfire.federation.state.charter import SERVER
from fedfire.federation.state.protocol import PROTOCOL

ROUTE = "/fedfire/v1/call"
CHECK_IN, SURVEY, ORDER, ENDING = "check-in", "survey", "order", "ending"
READ, STAGE = "read", "stage"
LARGEST_CALL = CHUNK_BYTES + 2**14
_CALL_SECONDS = 60


class Overview(Record):
    """``nodes`` has those that have checked in lately."""

    server: Status
    nodes: dict[str, Presence]


class HubClient:
    """The other end must hold the federation's certificate for the server."""

    def __init__(self, bundle: Bundle, routes: Mapping[str, str]) -> None:
        assert bundle.charter.server
        self._bundle, self.address = bundle, routes.get(SERVER, bundle.charter.server.address)
        trust = ssl.create_default_context(cafile=bundle.path / AUTHORITY)
        self._client = httpx.Client(verify=trust, trust_env=False, timeout=_CALL_SECONDS)

    def read(self, asked: wire.Chunk) -> wire.Chunk:
        return wire.Chunk.FromString(self.call(READ, asked.SerializeToString()))

    def call(self, topic: str, content: bytes = b"") -> bytes:
        call = wire.Call(caller=self._bundle.name, topic=topic, content=content)
        self._bundle.domain.sign(call, self._bundle.key)
        try:
            response = self._client.post(
                f"https://{self.address}{ROUTE}",
                content=call.SerializeToString(),
                extensions={"sni_hostname": host_name(SERVER)},
            )
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            raise FedfireError(f"The server at {self.address} does not answer ({error}).") from None
        if not response.is_success:
            raise FedfireError(f"The server refuses: {response.text[:200]}")
        return response.content


class HubAdminClient(AdminClient):
    """The server speaks for its nodes, and for itself as the member ``server``."""

    def __init__(self, bundle: Bundle, routes: Mapping[str, str] | None = None) -> None:
        super().__init__(bundle)
        self._server = HubClient(bundle, routes or {})

    def survey(self) -> dict[str, Status | None]:
        try:
            overview = Overview.model_validate_json(self._server.call(SURVEY))
        except ValidationError:
            self.errors[SERVER] = "The server's answer makes no sense."
            return {SERVER: None}
        except FedfireError as error:
            self.errors[SERVER] = str(error)
            return {SERVER: None}
        statuses: dict[str, Status | None] = {SERVER: overview.server}
        for name in overview.server.standings:
            statuses[name] = None
            if own := overview.nodes.get(name):
                statuses[name] = overview.server.model_copy(update={**dict(own), "node": name})
        self.heard_at = dict.fromkeys(statuses, time.time())
        return statuses

    def can_go_on(self, statuses: Statuses) -> bool:
        if (server := statuses[SERVER]) and server.failure:
            raise FedfireError(server.failure)
        return bool(server and (server.campaign or all(statuses.values())))

    def stage(self, text: str, statuses: Statuses) -> list[str]:
        """The sites fetch the files from the server afterwards."""
        server = view(statuses)
        sites = [name for name, standing in server.standings.items() if standing.trains]
        able = {name for name, own in statuses.items() if own and own.protocol == PROTOCOL}
        needed = max(server.replies_needed, server.updates_needed)
        if SERVER not in able or len(able.intersection(sites)) < needed:
            unable = listed([name for name in (SERVER, *sites) if name not in able])
            raise FedfireError(
                f"Too few members can follow this upgrade; upgrade fedfire on {unable}, start it "
                "there, and try again."
            )

        def stage(chunk: wire.Chunk) -> list[str]:
            return list(json.loads(self._server.call(STAGE, chunk.SerializeToString())))

        send_files(self.bundle, text, stage)
        return [f"{name} is too old, or not running" for name in sites if name not in able]

    def _submit(self, command: wire.SignedCommand) -> bool:
        with suppress(FedfireError):
            self._server.call(ORDER, command.SerializeToString())
            return True
        return False


def admin_client_of(bundle: Bundle, routes: Mapping[str, str] | None = None) -> AdminClient:
    """For a federation of either topology. ``routes`` win over those of the bundle's own node."""
    saved = saved_routes(bundle)
    routes = {**saved.peers, **(routes or {})}
    if bundle.charter.server:
        return HubAdminClient(bundle, routes)
    return PeerAdminClient(bundle, routes, saved.local)


def summarize_federation(bundle: Path) -> FederationSummary:
    """Asks the members now, which takes seconds if some are down. Raises if none answers."""
    client = admin_client_of(Bundle(bundle))
    return summarize(client.bundle, survey(client))
