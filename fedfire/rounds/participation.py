"""How many clients must take part before a round counts."""

from dataclasses import dataclass
from typing import Literal, Self, TypeAlias

Participation: TypeAlias = Literal["one", "majority", "quorum"]

MIN_VOTERS = 4  # Fewer tolerate no fault.
_MIN_UPDATES = 3  # Among fewer, one attacker sets the median by which a defense bounds it.


def quorum(voters: int) -> int:
    return 2 * voters // 3 + 1


@dataclass(frozen=True)
class Requirements:
    """What a round needs from a federation of so many ``members``.

    It ends with so many ``replies``, if only abstentions. With fewer admitted ``updates`` than
    stated, it leaves the model as it is.
    """

    replies: int
    updates: int
    members: int

    @classmethod
    def of(cls, participation: Participation, retained: int, members: int) -> Self:
        """``retained`` counts the members that are not evicted.

        Without a ``majority``, an outage of the honest sites would leave the model to the others.
        With ``quorum``, as many may be missing as the vote on a block can do without.
        """
        if participation == "one":
            return cls(1, 1, members)

        tolerates_a_fault = members >= MIN_VOTERS and retained >= _MIN_UPDATES
        updates = _MIN_UPDATES if tolerates_a_fault else 1
        if participation == "majority":
            return cls(retained // 2 + 1, updates, members)
        voters = max(retained, min(MIN_VOTERS, members))
        may_be_missing = voters - quorum(voters)
        return cls(retained - may_be_missing, updates, members)
