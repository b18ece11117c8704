"""Real processes, against the simulation with a fixed server."""

import httpx
import pytest

from fedfire.core.address import Address
from fedfire.federation.members.bundle import Bundle
from fedfire.federation.superlink.proxy import https_client
from fedfire.flower.grid import PeerGrid
from fedfire.flower.messages import read_request
from fedfire.training.runs.folder import RunFolder
from fedfire.training.simulation.run import simulate
from tests.cluster.world import Cluster
from tests.support.federation import PATIENT


@pytest.mark.parametrize("defense", ["evidence", "safeguard"])
def test_rotating_in_a_simulation_changes_nothing_but_who_leads(
    dataset, settings, tmp_path, defense
):
    chosen = {"defense": defense, "attack": "scaling:gamma=-30@2", "rounds": 10}
    fixed = simulate(dataset, tmp_path / "fixed", settings(**chosen))
    assert simulate(dataset, tmp_path / "rotating", settings(**chosen, rotate=True)) == fixed
    leaders = "".join(
        record.coordinator[-1] for record in RunFolder(tmp_path / "rotating").records()
    )
    assert leaders == ("0123401240" if fixed.evicted["node-3"] > 3 else "0124012401")


@pytest.mark.slow
def test_peers_end_with_the_fixed_servers_model_and_evictions(
    federation, dataset, settings, tmp_path, fedfire, scenes
):
    attack = "scaling:gamma=-30@7"
    fixed = simulate(
        dataset, tmp_path / "fixed", settings(rounds=40, compression="compact", attack=attack)
    )
    with federation(rounds=40, timeout=300) as nodes:
        nodes.launch(0, 1, 2, 4, module=PATIENT)
        nodes.launch(3, options=["--attack", attack], module=PATIENT)
        nodes.start_with_all()
        summary = nodes.summary()
        status = nodes.command("status")
    assert (summary.model_sha256, summary.evicted) == (fixed.model_sha256, fixed.evicted)
    assert f"node-3: evicted in round {fixed.evicted['node-3']}: its update" in status
    assert fedfire("predict", nodes.run(0).path, scenes / "fire/scene-0000.png")[0] == 0

    state = nodes.bundle(0) / "state"
    assert [len(list((state / kind).iterdir())) for kind in ("snapshots", "blocks")] == [2, 26]
    assert "Replayed 26 blocks" in fedfire("federation", "audit", nodes.bundle(0))[1]
    for path in (
        state / "blocks/0000000020",
        state / "snapshots/0000000016",
        state / "landmarks/0000000032",
    ):
        whole = path.read_bytes()
        path.write_bytes(whole[:100] + bytes([whole[100] ^ 1]) + whole[101:])
        assert fedfire("federation", "audit", nodes.bundle(0))[0] == 1
        path.write_bytes(whole)


def test_a_coordinator_sends_no_model_to_peers_that_hold_it(monkeypatch):
    sent = []
    push = PeerGrid.push_messages

    def record(grid, messages):
        sent.extend(messages)
        return push(grid, messages)

    monkeypatch.setattr(PeerGrid, "push_messages", record)
    cluster = Cluster(4)
    cluster.run(2)
    cluster.start()
    cluster.advance(3)
    assert {read_request(message).weights.size for message in sent} == {0}


@pytest.mark.slow
def test_a_coordinators_port_has_tls_and_no_control_api(federation):
    with federation(link="superlink", nodes=2).launch(0) as nodes:
        nodes.wait(lambda: nodes.console.survey()["node-0"])
        caller = Bundle(nodes.bundle(1))
        peer = Address.parse(nodes.console.addresses["node-0"])
        address = peer.with_port(peer.port + 1000)
        with https_client(caller, "node-0", address) as client:
            assert client.post("/v1/control/start-run").status_code == 404
            assert client.post("/v1/fleet/activate-node").status_code == 503
        with (
            https_client(caller, "node-1", address) as client,
            pytest.raises(httpx.ConnectError, match="Hostname mismatch"),
        ):
            client.post("/v1/fleet/activate-node")
        with pytest.raises(httpx.TransportError):
            httpx.post(f"http://{address}/v1/fleet/activate-node", trust_env=False)


@pytest.mark.slow
def test_the_papers_way_ends_with_the_same_model(federation, dataset, settings, tmp_path):
    chosen = {"rounds": 1, "nodes": 2, "compression": "compact"}
    with federation(link="superlink", timeout=300, **chosen) as nodes:
        nodes.launch().command("start")
        summary = nodes.summary()
    assert (
        summary.model_sha256
        == simulate(dataset, tmp_path / "fixed", settings(**chosen)).model_sha256
    )
