"""The default defense: evicts for doing harm, never for being different."""

from typing import ClassVar

from fedfire.defenses.base import Rule
from fedfire.defenses.decision import Decision
from fedfire.defenses.round import Round


class Evidence(Rule):
    remembers: ClassVar[bool] = True

    def decide(self, round: Round) -> Decision:
        raise NotImplementedError
