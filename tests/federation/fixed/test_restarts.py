"""Real SuperLinks and SuperNodes. It takes minutes."""

import psutil
import pytest

from fedfire.training.simulation.run import simulate
from tests.support.fixed import Fixed, wait

pytestmark = pytest.mark.slow


def test_a_killed_server_and_a_killed_node_resume_the_run(dataset, settings, tmp_path, fedfire):
    chosen = settings(nodes=2, rounds=3, compression="compact")
    with Fixed(tmp_path / "f", dataset, chosen, start=True) as federation:
        federation.launch("server", "node-0", "node-1")
        for number, name in enumerate(["server", "node-1"], start=1):
            wait(lambda number=number: len(federation.run("server").records()) >= number)
            family = psutil.Process(federation.processes[name].pid).children(recursive=True)
            federation.kill(name)
            federation.launch(name)
            assert family
            assert not psutil.wait_procs(family, 120)[1]
        assert fedfire("federation", "status", federation.admin, "--wait")[0] == 0
        first = federation.run("node-1").summary()

        assert fedfire("federation", "revoke", federation.admin, "node-1")[0] == 0
        assert (
            fedfire("federation", "renew", federation.admin, federation.folder / "server")[0] == 0
        )
        federation.kill("server")
        federation.launch("server")
        assert fedfire("federation", "start", federation.admin, "--wait")[0] == 0
    assert first.model_sha256 == simulate(dataset, tmp_path / "simulated", chosen).model_sha256
    second = federation.run("node-0", campaign=2).records()
    assert [(r.round, r.admitted) for r in second] == [(n, ["node-0"]) for n in (4, 5, 6)]


def test_a_failed_run_fails_the_server_and_those_who_wait(dataset, settings, tmp_path, fedfire):
    with Fixed(tmp_path / "f", dataset, settings(nodes=1, timeout=1)) as federation:
        federation.launch("server")
        wait(lambda: federation.console.survey()["server"])
        federation.console.give_command("start", 60)
        status, _, error = fedfire("federation", "status", federation.admin, "--wait")
        assert (status, federation.processes["server"].wait(120)) == (1, 1)
    assert "node-0: no answer in time" in error
    assert "Error: Too few nodes answered" in federation.log("server")
    assert "Traceback" not in federation.log("server")
