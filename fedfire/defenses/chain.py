"""Steps before a rule, written ``arc+nnm+median``."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from fedfire.defenses import RULES, STEPS
from fedfire.defenses.base import Defense, PreAggregator, Rule
from fedfire.defenses.decision import Decision, exact_product
from fedfire.defenses.round import Round
from fedfire.errors import FedfireError


@dataclass(frozen=True)
class Chain:
    steps: Sequence[PreAggregator]
    rule: Rule

    def decide(self, round: Round) -> Decision:
        total = np.eye(len(round))
        for step in self.steps:
            mixing = step.mixing(round)
            total = np.stack([exact_product(row, total) for row in mixing])
            mixed = mixing.astype(np.float32) @ round.updates  # Only ever measured.
            round = replace(round, updates=mixed, stage=round.stage + 1)
        return replace(self.rule.decide(round), mixing=total)


def create_defense(spec: str) -> Defense:
    *steps, last = spec.split("+")
    if last.partition(":")[0].strip() in STEPS.names:
        raise FedfireError(
            f"{last!r} is only a step; follow it with a rule, as in '{spec}+median'."
        )
    rule = RULES.create(last)
    return Chain([STEPS.create(step) for step in steps], rule) if steps else rule
