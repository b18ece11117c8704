"""What a defense is: a pure function from a round to a decision."""

from abc import abstractmethod
from typing import ClassVar, Protocol

from pydantic import Field

from fedfire.core.arrays import Doubles
from fedfire.core.registry import Options
from fedfire.defenses.decision import Decision
from fedfire.defenses.round import Round


class Defense(Protocol):
    """Anything that decides a round: a rule, alone or after steps."""

    def decide(self, round: Round) -> Decision: ...


class Rule(Options):
    """A way to turn a round's updates into one. Its fields are its options.

    Whatever may differ between processors must come through ``round.score``. Everything else uses
    only ``+ - * /``, square roots, comparisons and stable sorts, so that anyone who has the scores
    reaches the same decision.
    """

    remembers: ClassVar[bool] = False
    needs_server_update: ClassVar[bool] = False

    @abstractmethod
    def decide(self, round: Round) -> Decision: ...


class PreAggregator(Options):
    """A step that mixes or scales the updates before a rule sees them."""

    @abstractmethod
    def mixing(self, round: Round) -> Doubles:
        """The matrix that gives the next stage's updates from this one's."""


class AssumesAttackers(Options):
    """A rule or step that needs a count of attackers. It is never told the true one."""

    attackers: int | None = Field(None, ge=0)

    def assumed(self, nodes: int) -> int:
        """Three in ten by default, and never half."""
        count = max(1, 3 * nodes // 10) if self.attackers is None else self.attackers
        return min(count, (nodes - 1) // 2)
