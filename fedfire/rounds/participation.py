"""How many clients must answer before a round counts."""

from typing import Literal, TypeAlias

Participation: TypeAlias = Literal["one", "majority", "quorum"]

MIN_VOTERS = 4  # Fewer tolerate no fault.


def quorum(voters: int) -> int:
    return 2 * voters // 3 + 1


def replies_needed(participation: Participation, retained: int, members: int) -> int:
    """``retained`` counts the members that are not evicted.

    Without a ``majority``, an outage of the honest sites would leave the model to the others.
    With ``quorum``, as many may be missing as the vote on a block can do without.
    """
    if participation == "one":
        return 1
    if participation == "majority":
        return retained // 2 + 1
    voters = max(retained, min(MIN_VOTERS, members))
    return retained - (voters - quorum(voters))
