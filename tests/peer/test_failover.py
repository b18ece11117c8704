"""Crashes and partitions. ``Federation.wait`` fails if any two nodes store different blocks."""

import pytest

from tests.support.namespaces import Namespaces, can_make_namespaces

PHASES = [
    "when elected",
    "after collecting",
    "half-way through proposing",
    "after its prevote",
    "after its precommit",
    "after storing the block",
]
ENDLESS = 10_000


@pytest.mark.parametrize(
    "phases", [PHASES[2:4], pytest.param(PHASES[:2] + PHASES[4:], marks=pytest.mark.slow)]
)
def test_the_coordinator_is_killed_at_each_phase(federation, phases):
    with federation(rounds=ENDLESS) as nodes:
        nodes.launch(rogue=True).command("start")
        for victim, phase in enumerate(phases):
            nodes.tell(victim, f"die {phase}")
            nodes.wait(nodes.processes[victim].poll)
            nodes.advance(2, set(nodes.numbers) - {victim})
            nodes.launch(victim, rogue=True).advance(2)


@pytest.mark.slow
def test_all_restart_then_one_is_wiped_then_one_is_evicted_and_another_crashes(federation):
    with federation(rounds=ENDLESS) as nodes:
        nodes.launch().command("start")
        nodes.advance(3)
        nodes.kill(*nodes.numbers)
        nodes.launch().advance(2)

        nodes.wait(lambda: nodes.height(0) > 32)
        nodes.wipe(3)
        nodes.launch(3, options=["--attack", "scaling:gamma=-30"]).advance(1)
        assert "verified snapshot" in nodes.log(3)

        nodes.wait(lambda: "node-3 evicted" in nodes.log(0))
        nodes.kill(1, 3)
        nodes.advance(3, [0, 2, 4])
        nodes.launch(1).advance(1, [0, 1, 2, 4])


@pytest.mark.skipif(not can_make_namespaces(), reason="needs root and iproute2")
@pytest.mark.slow
def test_a_thin_link_and_partitions(federation):
    with Namespaces(5) as network, federation(network, rounds=ENDLESS) as nodes:
        network.throttle("1mbit")
        nodes.launch().command("start")
        nodes.advance(5)

        network.split({4})
        nodes.advance(6, range(4))
        assert nodes.height(4) <= nodes.height(0) - 4
        network.heal()
        nodes.advance(2)

        network.split({0, 1})
        at_the_split = max(map(nodes.height, nodes.numbers))
        for _ in range(8):
            nodes.command("status")
        # Votes that were already on their way may finish one more block.
        assert max(map(nodes.height, nodes.numbers)) <= at_the_split + 1
        network.heal()
        nodes.advance(2)
