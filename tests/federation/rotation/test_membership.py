"""Who is let in, and how that changes."""

import shutil
from contextlib import closing

import grpc
import pytest

from fedfire.federation.admin.diagnosis import view
from fedfire.federation.admin.founding import provision
from fedfire.federation.members.bundle import Bundle
from fedfire.federation.members.protocol_check import ProtocolMismatches
from fedfire.federation.rotation.connections import CoalescingSender, Connections
from fedfire.federation.rotation.peer_client import PeerClient
from fedfire.federation.state import wire_pb2 as wire
from fedfire.training.settings.experiment import experiment
from tests.support.federation import PATIENT
from tests.support.superlink import free_port


def refusal(caller, nodes, call=lambda peer: peer.status(60), name="node-0"):
    address = Bundle(nodes.admin).charter.validators.members["node-0"].address
    with (
        closing(PeerClient(Bundle(caller), name, address, 2**20)) as peer,
        pytest.raises(grpc.RpcError) as error,
    ):
        call(peer)
    return error.value.code().name


@pytest.mark.slow
def test_strangers_floods_and_oversized_messages_are_refused(federation, weights, tmp_path):
    provision(tmp_path / "other", {"node-1": "127.0.0.1:1"}, experiment(weights=weights))
    outsider = tmp_path / "other/node-1"
    with federation(nodes=2).launch(0) as nodes:
        nodes.wait(lambda: nodes.console.survey()["node-0"])
        shutil.copy(nodes.admin / "authority.crt", outsider)
        member = nodes.bundle(1)
        huge = wire.Envelope(commands=[wire.SignedCommand(content=bytes(2**22))])
        forged = wire.SignedCommand(content=b'{"serial": 1, "action": "start"}')
        Bundle(member).domain.sign(forged, Bundle(member).key)

        assert refusal(outsider, nodes) == "UNAVAILABLE"
        assert refusal(member, nodes, name="node-1") == "UNAVAILABLE"
        assert refusal(member, nodes, lambda peer: peer.gossip(huge, 60)) == "RESOURCE_EXHAUSTED"
        assert refusal(member, nodes, lambda peer: peer.submit(forged, 60)) == "FAILED_PRECONDITION"
        flood = refusal(member, nodes, lambda peer: [list(peer.fetch(0)) for _ in range(500)])
        assert flood == "RESOURCE_EXHAUSTED"
        assert nodes.console.survey()["node-0"].committed == 0


@pytest.mark.slow
def test_a_site_joins_with_its_own_folder_and_another_is_revoked(federation, scenes, tmp_path):
    images = tmp_path / "images"
    for label in ("fire", "no_fire"):
        shutil.copytree(
            scenes / label,
            images / label,
            ignore=shutil.ignore_patterns("*-0[01][1-9]?.png", "*-010?.png"),
        )
    with federation(nodes=4, rounds=2, timeout=300).launch(module=PATIENT) as nodes:
        nodes.command("start")
        nodes.summary()
        nodes.command("join", f"node-4=127.0.0.1:{free_port()}")
        nodes.launch(4, options=["--data", images], module=PATIENT)
        nodes.command("revoke", "node-1")
        nodes.wait(lambda: nodes.console.survey()["node-0"].commands == 3)
        assert refusal(nodes.bundle(1), nodes) == "PERMISSION_DENIED"

        nodes.wait(lambda: "Ready" in nodes.log(4))
        shutil.copy(scenes / "fire/scene-0050.png", images / "fire")
        nodes.start_with_all()
        assert nodes.summary([0, 2, 3, 4], campaign=2).rounds == 4
    assert nodes.run(0, campaign=2).records()[-1].admitted == [
        "node-0",
        "node-2",
        "node-3",
        "node-4",
    ]
    assert "scene-0050" in (nodes.bundle(4) / "state/dataset/manifest.json").read_text()


def test_asking_a_member_that_has_just_gone_fails_only_that_call(federation):
    bundle = Bundle(federation(nodes=2).bundle(0))
    with closing(Connections(bundle, {}, ProtocolMismatches("node-0"))) as network:
        network.follow(bundle.charter.validators, 2**20, 5)
        network.peer("node-1").close()
        for name in ("node-1", "revoked"):
            assert "no longer a member" in str(network.collect(name, wire.Ask()).exception())


def test_a_peer_of_another_protocol_is_sent_nothing(federation, monkeypatch):
    bundle = Bundle(federation(nodes=3).bundle(0))
    mismatches = ProtocolMismatches("a")
    sent = []
    monkeypatch.setattr(CoalescingSender, "post", lambda sender, _: sent.append(sender._peer.name))
    mismatches.note("node-1", 0)
    with closing(Connections(bundle, {}, mismatches)) as network:
        network.follow(bundle.charter.validators, 2**20, 5)
        network.tell(wire.Envelope())
        network.propose(wire.Envelope())
        assert sent == ["node-2", "node-2"]
        assert "another protocol" in str(network.collect("node-1", wire.Ask()).exception())

        mismatches.forget("node-1")
        network.tell(wire.Envelope())
        assert sorted(sent[2:]) == ["node-1", "node-2"]


@pytest.mark.slow
def test_news_starts_campaigns_on_a_changed_schedule_and_old_ones_are_pruned(federation, fedfire):
    with federation(nodes=2, rounds=1).launch() as nodes:
        nodes.wait(lambda: all(nodes.console.survey().values()))
        status, out, _ = fedfire("federation", "schedule", nodes.admin, "--every-hours", 0.0001)
        assert (status, "at most every" in out) == (0, True)
        for campaign in range(1, 7):
            (nodes.bundle(campaign % 2) / f"data/{campaign}.txt").touch()
            nodes.summary(campaign=campaign)
        nodes.wait(lambda: not nodes.run(0, 1).path.exists())
        common = view(nodes.console.survey())
        assert (common.commands, common.campaign <= 7) == (1, True)
        assert common.results[0].describe() in nodes.command("status")


def test_init_warns_of_too_few_sites_and_guards_its_keys(fedfire, weights, tmp_path):
    command = ["federation", "init", tmp_path / "new", "--weights", weights]
    assert "NAME=HOST:PORT" in fedfire(*command, "--node", "../up=host:1")[2]
    assert "NAME=HOST:PORT" in fedfire(*command, "--node", "mill=host:70000")[2]
    assert "tolerate no fault" in fedfire(*command, "--nodes", 3)[1]
    assert (tmp_path / "new/node-0/node.key").stat().st_mode & 0o077 == 0
    assert not (tmp_path / "new/node-0/authority.key").exists()
    assert "never replaced" in fedfire(*command)[2]
