"""What the server's port lets whom do, with a real SuperLink behind it."""

import shutil
import ssl

import httpx
import pytest
from flwr.proto import control_pb2 as control
from flwr.proto.fleet_pb2 import ActivateNodeRequest, RegisterNodeFleetRequest
from flwr.supercore.primitives.asymmetric import public_key_to_bytes
from flwr.supernode.fleet_http_client import FleetHttpClient
from flwr.supernode.node_auth_http_interceptor import NodeAuthHttpInterceptor

from fedfire.core.errors import FedfireError
from fedfire.federation.admin.commands import sign_command
from fedfire.federation.fixed.calls import ServerClient, Topic
from fedfire.federation.members.bundle import Bundle
from fedfire.federation.members.pki import key_to_pem
from fedfire.federation.state import wire_pb2 as wire
from fedfire.federation.state.charter import AdminCommand
from fedfire.federation.state.signing import new_key
from fedfire.flower.processes.control import Control, app_manifest
from tests.support.fixed import Fixed, wait


def client_of(federation):
    """It has only the authority's certificate, and is as strict as Python 3.13."""
    trust = ssl.create_default_context(cafile=federation.admin / "authority.crt")
    trust.verify_flags |= ssl.VERIFY_X509_STRICT
    origin = f"https://{federation.address}"
    return httpx.Client(base_url=origin, verify=trust, trust_env=False, timeout=120)


def fleet_call(federation, key, method, kind, **fields):
    """Flower's own client, as a SuperNode calls. Gives the answer, or else the HTTP status."""
    authority = (federation.admin / "authority.crt").read_bytes()
    signing = [NodeAuthHttpInterceptor(key, key.public_key())]
    request = kind(public_key=public_key_to_bytes(key.public_key()), **fields)
    with FleetHttpClient.from_server_address(
        federation.address, False, authority, signing
    ) as fleet:
        try:
            return getattr(fleet, method)(request)
        except httpx.HTTPStatusError as error:
            return error.response.status_code


def is_admitted(federation, key):
    """Waits out the 503 of a SuperLink that is still starting."""

    def activate():
        answer = fleet_call(
            federation, key, "ActivateNode", ActivateNodeRequest, heartbeat_interval=30
        )
        return answer != 503 and answer

    return not isinstance(wait(activate), int)


@pytest.mark.slow
def test_only_members_get_in_and_only_the_admin_gives_commands(
    dataset, settings, tmp_path, fedfire
):
    with Fixed(tmp_path / "f", dataset, settings(nodes=3, compression="compact")) as federation:
        members = [Bundle(federation.folder / f"node-{number}") for number in range(3)]
        federation.launch("server")
        wait(lambda: federation.console.survey()["server"])

        _only_the_admin_gives_commands(federation, members[0], tmp_path)
        assert fedfire("federation", "revoke", federation.admin, "node-2")[0] == 0
        assert fedfire("federation", "request", tmp_path / "mill", "mill")[0] == 0
        request = ["--request", tmp_path / "mill/mill.csr"]
        assert fedfire("federation", "join", federation.admin, "mill", *request)[0] == 0
        federation.console.give_command("start", 60)

        assert is_admitted(federation, members[0].key)
        assert is_admitted(federation, Bundle(tmp_path / "mill").key)
        assert not is_admitted(federation, members[2].key)
        with pytest.raises(FedfireError, match="not a member's"):
            ServerClient(members[2], {}).call(Topic.SURVEY)
        _the_authoritys_certificate_opens_nothing(federation)


def _only_the_admin_gives_commands(federation, member, tmp_path):
    start = AdminCommand(serial=1, action="start")
    stranger = shutil.copytree(federation.admin, tmp_path / "stranger")
    (stranger / "node.key").write_bytes(key_to_pem(new_key()))
    with pytest.raises(FedfireError, match="not a member's"):
        ServerClient(Bundle(stranger), {}).call(Topic.SURVEY)
    late = sign_command(Bundle(federation.admin), AdminCommand(serial=2, action="start"))
    for command in (sign_command(member, start), late, wire.SignedCommand()):
        with pytest.raises(FedfireError, match="not the admin's, or is out of turn"):
            ServerClient(member, {}).call(Topic.COMMAND, command.SerializeToString())
    assert federation.console.survey()["server"].campaign == 0


def _the_authoritys_certificate_opens_nothing(federation):
    key = new_key()
    with client_of(federation) as client:
        with pytest.raises(httpx.HTTPStatusError, match="404"):
            Control(client).start(app_manifest({}))
        with pytest.raises(httpx.HTTPStatusError, match="404"):
            Control(client).register("stranger", key.public_key())
        request = control.RegisterNodeRequest(public_key=public_key_to_bytes(key.public_key()))
        for path in (
            b"/v1/fleet/../control/register-node",
            b"/v1/fleet/..%2Fcontrol%2Fregister-node",
            b"/v1/fleet/%2E%2E",
            b"//v1/control/register-node",
            b"/v1/runtime/pull-pending-tasks",
        ):
            answer = client.post(
                "/", content=request.SerializeToString(), extensions={"target": path}
            )
            assert answer.status_code == 404
        assert client.post("/v1/fleet/push-object", content=bytes(2**17)).status_code == 413
    assert isinstance(fleet_call(federation, key, "RegisterNode", RegisterNodeFleetRequest), int)
    assert not is_admitted(federation, key)
