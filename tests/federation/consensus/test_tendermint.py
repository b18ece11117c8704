import pytest

from fedfire.federation.rotation.consensus import tendermint
from fedfire.federation.rotation.consensus.tendermint import (
    Commit,
    Consensus,
    Propose,
    Timer,
    ValidValue,
)
from fedfire.federation.rotation.consensus.votes import NOTHING, Step, Vote
from fedfire.rounds.participation import quorum
from tests.support.schedules import Schedule, outcomes

NAMES = list("abcde")


def hears(node, step, attempt, voters, value):
    return [e for voter in voters for e in node.on_vote(Vote(step, attempt, voter, value))]


def locked_on(value):
    node = Consensus("b", NAMES, NAMES)
    node.start()
    assert node.on_proposal(0, value, -1, True) == [Vote(Step.PREVOTE, 0, "b", value)]
    assert hears(node, Step.PREVOTE, 0, "acd", value) == [Vote(Step.PRECOMMIT, 0, "b", value)]
    return node


@pytest.mark.parametrize(("voters", "needed"), [(2, 2), (3, 3), (4, 3), (5, 4), (6, 5), (7, 5)])
def test_the_quorum(voters, needed):
    assert quorum(voters) == needed


def test_four_of_five_commit_and_three_do_not():
    node = locked_on(b"x")
    assert hears(node, Step.PRECOMMIT, 0, ["a", "c", "c", "stranger"], b"x") == []
    assert hears(node, Step.PRECOMMIT, 0, "d", b"x") == [Commit(0, b"x")]


def test_the_next_coordinator_takes_over_from_a_dead_one():
    node = Consensus("b", NAMES, NAMES)
    (timer,) = node.start()
    assert node.on_timer(timer) == [Vote(Step.PREVOTE, 0, "b", NOTHING)]
    hears(node, Step.PREVOTE, 0, "cde", NOTHING)
    (wait,) = hears(node, Step.PRECOMMIT, 0, "cde", NOTHING)
    assert Propose(1, ValidValue()) in node.on_timer(wait)


def test_a_node_waits_after_a_failed_attempt_and_so_learns_what_another_is_locked_on():
    node = Consensus("b", NAMES, NAMES)
    node.on_timer(*node.start())
    hears(node, Step.PREVOTE, 0, "acd", b"x")
    node.on_timer(Timer(0, Step.PREVOTE))
    (wait,) = hears(node, Step.PRECOMMIT, 0, "cde", NOTHING)
    node.on_proposal(0, b"x", -1, True)
    hears(node, Step.PREVOTE, 0, "e", b"x")
    assert Propose(1, ValidValue(0, b"x")) in node.on_timer(wait)


def test_a_block_that_may_have_been_committed_is_proposed_again():
    node = locked_on(b"x")
    hears(node, Step.PRECOMMIT, 0, "cde", NOTHING)
    assert Propose(1, ValidValue(0, b"x")) in node.on_timer(Timer(0, Step.PRECOMMIT))


def test_a_lock_outlasts_a_restart_and_yields_only_to_a_later_quorum():
    node = Consensus("b", NAMES, NAMES, locked_on(b"x").hard_state)
    node.start()
    hears(node, Step.PREVOTE, 2, "ac", b"y")
    assert node.on_proposal(2, b"y", -1, True) == [Vote(Step.PREVOTE, 2, "b", NOTHING)]
    hears(node, Step.PREVOTE, 3, "ac", b"y")
    assert node.on_proposal(3, b"y", 2, False) == []
    assert Vote(Step.PREVOTE, 3, "b", b"y") in hears(node, Step.PREVOTE, 2, "de", b"y")


@pytest.mark.parametrize(
    "seeds", [range(50), pytest.param(range(50, 300), marks=pytest.mark.slow)], ids=str
)
def test_no_schedule_forks_or_stalls(seeds):
    assert outcomes(seeds) == {"agreed": len(seeds)}


def test_a_simple_majority_would_fork(monkeypatch):
    monkeypatch.setattr(tendermint, "quorum", lambda voters: voters // 2 + voters % 2)
    assert any(Schedule(seed).run() == "fork" for seed in range(300))
