"""Each round, the rule from a pool whose aggregate does best on the reference set.

Reference: "Advancing Hybrid Defense for Byzantine Attacks in Federated Learning", equations 17
and 18.
"""

from dataclasses import replace
from functools import cached_property
from typing import Literal, Self

from pydantic import Field, model_validator

from fedfire.core.determinism import stream
from fedfire.core.errors import unknown
from fedfire.defenses import RULES
from fedfire.defenses.base import AssumesAttackers, Rule
from fedfire.defenses.decision import Decision
from fedfire.defenses.round import Round


class Hybrid(AssumesAttackers, Rule):
    """A rule that tries each rule of its ``pool`` on the reference set, and follows the best.

    A tie goes to the earlier rule, and without a reference set the choice is random. With
    ``size``, a run uses only so many rules of the pool, drawn by its seed.
    """

    pool: str = "median/trimmed-mean/krum/centered-clipping/signguard/dnc/fedavg"
    by: Literal["risk", "accuracy"] = "risk"
    size: int | None = Field(None, ge=1)

    def decide(self, round: Round) -> Decision:
        names = list(self.rules)
        if self.size:
            drawn = stream(round.seed, "pool").permutation(names)[: self.size]
            names = [name for name in names if name in drawn]

        reference = round.reference
        if reference is None:
            chosen = names[round.random("hybrid").integers(len(names))]
            return replace(self.rules[chosen].decide(round), chosen=chosen)

        decisions = [self.rules[name].decide(round) for name in names]

        def losses() -> list[float]:
            trials = [reference.trial(decision.aggregate(round)) for decision in decisions]
            if self.by == "risk":
                return [trial.risk for trial in trials]
            return [1 - trial.accuracy for trial in trials]

        best = round.score("hybrid", losses).argmin()
        return replace(decisions[best], chosen=names[best])

    @cached_property
    def rules(self) -> dict[str, Rule]:
        rules = {}
        for name in self.pool.split("/"):
            rule = RULES.create(name)
            if isinstance(rule, AssumesAttackers):
                rule = rule.model_copy(update={"attackers": self.attackers})
            rules[name] = rule
        return rules

    @model_validator(mode="after")
    def _check_pool(self) -> Self:
        strangers = set(self.pool.split("/")) - set(RULES.names)
        if strangers:
            raise unknown("defense", min(strangers), RULES.names)
        for name, rule in self.rules.items():
            if rule.remembers or rule.needs_server_update or isinstance(rule, Hybrid):
                raise ValueError(f"{name} cannot be in a pool, whose rules are plain and stateless")
        return self
