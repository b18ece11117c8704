"""The calls that fedfire makes to the Control API of its own SuperLink."""

import hashlib
from collections.abc import Mapping
from typing import TypeVar

import httpx
import tomli_w
from cryptography.hazmat.primitives.asymmetric import ec
from flwr.cli.build import build_fab_from_files
from flwr.proto import control_pb2 as control
from flwr.proto.fab_pb2 import Fab
from flwr.supercore.primitives.asymmetric import public_key_to_bytes
from google.protobuf.message import Message

from fedfire.core.errors import FedfireError

SERVER_APP = "server_app.app:app"
CLIENT_APP = "client_app.app:app"

Response = TypeVar("Response", bound=Message)


def app_manifest(run_config: Mapping[str, object]) -> dict[str, bytes]:
    """The files of a Flower app without code: it only names the installed apps."""
    app = {
        "publisher": "fedfire",
        "components": {"serverapp": SERVER_APP, "clientapp": CLIENT_APP},
        "config": dict(run_config),
    }
    project = {"project": {"name": "fedfire", "version": "1.0.0"}, "tool": {"flwr": {"app": app}}}
    return {"pyproject.toml": tomli_w.dumps(project).encode()}


class Control:
    """A client of a SuperLink's Control API.

    ``flwr``'s commands would each take seconds to start, and exit with 0 when a run fails.
    """

    def __init__(self, client: httpx.Client) -> None:
        self._client = client

    def register(self, name: str, key: ec.EllipticCurvePublicKey) -> None:
        request = control.RegisterNodeRequest(public_key=public_key_to_bytes(key), name=name)
        self._call("register-node", request, control.RegisterNodeResponse)

    def start(self, files: Mapping[str, bytes]) -> int:
        """Submit a run of the app in these files, and give its id."""
        content = build_fab_from_files(files)[0]
        fab = Fab(hash_str=hashlib.sha256(content).hexdigest(), content=content)
        request = control.StartRunRequest(fab=fab)
        return self._call("start-run", request, control.StartRunResponse).run_id

    def has_completed(self, run_id: int) -> bool:
        """Raises if the run has ended in any other way."""
        request = control.ListRunsRequest(run_id=run_id)
        status = self._call("list-runs", request, control.ListRunsResponse).run_dict[run_id].status
        if status.status != "finished":
            return False
        if status.sub_status != "completed":
            cause = status.details.removeprefix("ServerApp failed with exception: ")
            raise FedfireError(cause or f"Flower's run has {status.sub_status}.")
        return True

    def _call(self, route: str, request: Message, kind: type[Response]) -> Response:
        response = self._client.post(
            f"/v1/control/{route}",
            content=request.SerializeToString(),
            headers={"content-type": "application/protobuf"},
        )
        return kind.FromString(response.raise_for_status().content)
