"""What the admin is told when another federation's node holds a member's port."""

import subprocess
import sys
from contextlib import closing

import pytest

from fedfire.core.address import Address
from fedfire.federation.members.bundle import Bundle
from fedfire.federation.members.invitation import Invitation
from fedfire.federation.members.protocol_check import ProtocolMismatches
from fedfire.federation.rotation.peer_server import PeerServer
from tests.support.federation import patient_calls
from tests.support.joining import Founded, IdleNode

pytestmark = pytest.mark.slow


@pytest.fixture
def founded(fedfire, tmp_path):
    """A federation with a stranger at the ``address`` of its site ``mill``."""
    founded = Founded(fedfire, tmp_path)
    founded.address = Bundle(founded.admin).charter.validators.members["mill"].address
    stranger = Bundle(Founded(fedfire, tmp_path / "other").bundles / "mill")
    server = PeerServer(stranger, IdleNode(stranger), ProtocolMismatches(stranger.name))
    with closing(server), patient_calls():
        server.open(Address.parse(founded.address), 2**20, 4)
        yield founded


def test_invite_and_status_name_the_address(fedfire, founded):
    sentence = f"What answers at {founded.address} has no valid certificate of this federation;"
    status, out, err = fedfire("federation", "invite", founded.admin, "hall")
    assert (status, Invitation.parse(out).terms.name) == (0, "hall")
    assert err.splitlines()[-1].startswith(sentence)

    peers = [f"--peer={name}={founded.address}" for name in ("hall", "depot")]
    assert sentence in fedfire("federation", "status", founded.admin, *peers)[2]


def test_grpc_adds_no_line_of_its_own(founded, monkeypatch):
    monkeypatch.delenv("GRPC_VERBOSITY")  # The fixture's commands have set it.
    command = [sys.executable, "-m", "fedfire", "federation", "invite", founded.admin, "hall"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert [line.split()[:2] for line in done.stderr.splitlines()] == [
        ["Send", "that"],
        ["What", "answers"],
    ]
