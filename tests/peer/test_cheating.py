"""A really misbehaving coordinator among real processes."""

import pytest

from fedfire.federation.admin import view

CONVICTING = {
    "forge an update": "forged or altered",
    "alter an update": "forged or altered",
    "say two things": "two different proposals",
    "lie about the decision": "does not follow from its scores",
}
COSTING_THE_TURN = {"lie about scores": "not what this node measures", "omit two": "4 are needed"}


@pytest.mark.slow
def test_each_cheat_is_caught_and_nothing_else_is(federation):
    with federation(rounds=10_000, timeout=4) as nodes:
        nodes.tell(1, "have other last bits")
        nodes.launch(rogue=True).command("start")

        def standings():
            return view(nodes.console.survey()).standings

        def has_done(mischief):
            nodes.tell(2, mischief)
            nodes.wait(lambda: not (nodes.bundle(2) / "mischief").exists())
            nodes.advance(3)

        nodes.advance(6)
        assert not any("Refused" in nodes.log(number) for number in nodes.numbers)
        assert "led by node-1" in nodes.log(0)

        has_done("omit one")
        assert "node-3 rejected (no-reply)" in nodes.log(0)
        has_done("stall")
        for mischief, objection in COSTING_THE_TURN.items():
            has_done(mischief)
            assert objection in nodes.log(0)
        assert not any("evicted" in (standing.reason or "") for standing in standings().values())

        for mischief, charge in CONVICTING.items():
            has_done(mischief)
            nodes.wait(lambda: not standings()["node-2"].votes)
            assert charge in standings()["node-2"].reason
            assert sum(standing.votes for standing in standings().values()) == 4
            nodes.command("reinstate", "node-2")
            nodes.advance(4)
