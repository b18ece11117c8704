"""The code that earlier releases' manuals printed still runs."""

import numpy as np

import fedfire
from fedfire.attacks.base import Insight, OmniscientAttack
from fedfire.core.arrays import Vector
from fedfire.defenses.base import Rule
from fedfire.defenses.decision import Decision, lowest, mean_of
from fedfire.defenses.round import Round
from tests.support.tasks import write_task


class Shortest(Rule):
    keep: int = 3

    def decide(self, round: Round) -> Decision:
        return Decision(mean_of(lowest(round.norms, self.keep)))


class Stall(OmniscientAttack):
    def forge(self, insight: Insight) -> Vector:
        return 0 * insight.mean


def test_the_shortest_update_is_that_of_an_attacker_who_stalls(tmp_path):
    data, own = write_task(tmp_path, "har"), {"defense": Shortest(keep=1), "attack": Stall}
    run = fedfire.simulate(data, tmp_path / "run", task="har", nodes=5, rounds=1, **own)
    assert np.flatnonzero(list(run.rounds[0].weights.values())).tolist() == [3]
