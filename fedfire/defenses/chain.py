"""Steps before a rule, written ``arc+nnm+median``."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np

from fedfire.core.errors import FedfireError
from fedfire.defenses import RULES, STEPS
from fedfire.defenses.base import AssumesAttackers, Defense, PreAggregator, Rule
from fedfire.defenses.decision import Decision, exact_product
from fedfire.defenses.round import Round
from fedfire.defenses.steps import Bucketing

Stage = TypeVar("Stage", PreAggregator, Rule)


@dataclass(frozen=True)
class Chain:
    """A defense in which each step changes the updates for the next, and a rule decides last."""

    steps: Sequence[PreAggregator]
    rule: Rule

    def __post_init__(self) -> None:
        if self.rule.remembers and any(isinstance(step, Bucketing) for step in self.steps):
            raise FedfireError(
                "A rule that remembers nodes cannot follow bucketing, which hides who sent what; "
                "use one without memory, as in 'bucketing+median'."
            )

    def decide(self, round: Round) -> Decision:
        nodes = len(round)
        total_mixing = np.eye(nodes)
        for step in self.steps:
            mixing = _assuming_among(nodes, step).mixing(round)
            total_mixing = np.stack([exact_product(row, total_mixing) for row in mixing])
            mixed = mixing.astype(np.float32) @ round.updates  # Only ever measured.
            if len(mixing) != len(round):  # A bucket goes by its first member's name.
                round = replace(round, names=[round.names[row.argmax()] for row in mixing])
            round = replace(round, updates=mixed, stage=round.stage + 1)

        decision = _assuming_among(nodes, self.rule).decide(round)
        return replace(decision, mixing=total_mixing)


def _assuming_among(nodes: int, stage: Stage) -> Stage:
    """Each attacker can spoil a bucket, so fewer buckets do not mean fewer attackers."""
    if not isinstance(stage, AssumesAttackers) or stage.attackers is not None:
        return stage
    return stage.model_validate(stage.model_dump() | {"attackers": stage.assumed(nodes)})


def create_defense(spec: str) -> Defense:
    *steps, last = spec.split("+")
    if last.partition(":")[0].strip() in STEPS.names:
        raise FedfireError(
            f"{last!r} is only a step; follow it with a rule, as in '{spec}+median'."
        )
    rule = RULES.create(last)
    if not steps:
        return rule
    return Chain([STEPS.create(step) for step in steps], rule)


def rule_of(defense: Defense) -> Rule:
    rule = defense.rule if isinstance(defense, Chain) else defense
    assert isinstance(rule, Rule)
    return rule
