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
    """Without a reference set, the choice is random. A tie goes to the earlier rule.

    With ``size``, a run uses only so many rules of the pool, drawn by its seed.
    """

    pool: str = "median/trimmed-mean/krum/centered-clipping/signguard/dnc/fedavg"
    by: Literal["risk", "accuracy"] = "risk"
    size: int | None = Field(None, ge=1)

    def decide(self, round: Round) -> Decision:
        names = list(self.rules)
        if self.size:
            drawn = stream(round.seed, "pool").permutation(names)[: self.size]
            names = [name for name in names if name in drawn]
        if (reference := round.reference) is None:
            chosen = names[round.random("hybrid").integers(len(names))]
            return replace(self.rules[chosen].decide(round), chosen=chosen)
        decisions = [self.rules[name].decide(round) for name in names]

        def faults() -> list[float]:
            trials = [reference.trial(decision.aggregate(round)) for decision in decisions]
            return [trial.risk if self.by == "risk" else 1 - trial.accuracy for trial in trials]

        best = round.score("hybrid", faults).argmin()
        return replace(decisions[best], chosen=names[best])

    @cached_property
    def rules(self) -> dict[str, Rule]:
        rules = {name: RULES.create(name) for name in self.pool.split("/")}
        return {
            name: rule.model_copy(update={"attackers": self.attackers})
            if isinstance(rule, AssumesAttackers)
            else rule
            for name, rule in rules.items()
        }

    @model_validator(mode="after")
    def _check_pool(self) -> Self:
        if strangers := set(self.pool.split("/")) - set(RULES.names):
            raise unknown("defense", min(strangers), RULES.names)
        for name, rule in self.rules.items():
            if rule.remembers or rule.needs_server_update or isinstance(rule, Hybrid):
                raise ValueError(f"{name} cannot be in a pool, whose rules are plain and stateless")
        return self
