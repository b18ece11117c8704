"""The calls that fedfire makes to the Control API of its own SuperLink."""

import hashlib
from collections.abc import Mapping
from typing import TypeVar

import httpx
from cryptography.hazmat.primitives.asymmetric import ec
from flwr.cli.build import build_fab_from_files
from flwr.proto import control_pb2 as control
from flwr.proto.fab_pb2 import Fab
from flwr.supercore.primitives.asymmetric import public_key_to_bytes
from google.protobuf.message import Message

from fedfire.core.errors import FedfireError

Response = TypeVar("Response", bound=Message)


class Control:
    """``flwr``'s commands would each take seconds to start, and exit with 0 when a run fails."""

    def __init__(self, client: httpx.Client) -> None:
        self._client = client

    def register(self, name: str, key: ec.EllipticCurvePublicKey) -> None:
        request = control.RegisterNodeRequest(public_key=public_key_to_bytes(key), name=name)
        self._call("register-node", request, control.RegisterNodeResponse)

    def start(self, files: Mapping[str, bytes]) -> int:
        content = build_fab_from_files(files)[0]
        fab = Fab(hash_str=hashlib.sha256(content).hexdigest(), content=content)
        return self._call(
            "start-run", control.StartRunRequest(fab=fab), control.StartRunResponse
        ).run_id

    def has_completed(self, run: int) -> bool:
        """Raises if the run has ended in any other way."""
        runs = self._call(
            "list-runs", control.ListRunsRequest(run_id=run), control.ListRunsResponse
        )
        status = runs.run_dict[run].status
        if status.status == "finished" and status.sub_status != "completed":
            cause = status.details.removeprefix("ServerApp failed with exception: ")
            raise FedfireError(cause or f"Flower's run has {status.sub_status}.")
        return status.status == "finished"

    def _call(self, route: str, request: Message, kind: type[Response]) -> Response:
        response = self._client.post(
            f"/v1/control/{route}",
            content=request.SerializeToString(),
            headers={"content-type": "application/protobuf"},
        )
        return kind.FromString(response.raise_for_status().content)
