"""Votes, and how many of them decide."""

from collections import defaultdict
from collections.abc import Iterator
from enum import IntEnum
from typing import NamedTuple

NOTHING = b""
HASH_BYTES = 32


class Step(IntEnum):
    """One of the three steps of an attempt."""

    PROPOSE = 0
    PREVOTE = 1
    PRECOMMIT = 2


class Vote(NamedTuple):
    """A prevote or a precommit. Its ``value`` is a block's hash, or ``NOTHING``."""

    step: Step
    attempt: int
    voter: str
    value: bytes


class Tally:
    """The votes of one height, by attempt and step.

    A voter who votes two ways counts for both, since others may have counted either.
    """

    def __init__(self, needed: int) -> None:
        self._needed = needed
        self._voters: dict[tuple[int, Step], dict[bytes, set[str]]] = defaultdict(dict)
        self.reached: dict[str, int] = {}  # Each voter's latest attempt.

    def add(self, vote: Vote) -> None:
        self._voters[vote.attempt, vote.step].setdefault(vote.value, set()).add(vote.voter)
        self.reached[vote.voter] = max(vote.attempt, self.reached.get(vote.voter, 0))

    def winner(self, attempt: int, step: Step) -> bytes | None:
        choices = self._voters.get((attempt, step), {})
        for value, voters in choices.items():
            if len(voters) >= self._needed:
                return value
        return None

    def has_turnout(self, attempt: int, step: Step) -> bool:
        """Whether a quorum has voted, for whatever values."""
        choices = self._voters.get((attempt, step), {})
        voters: set[str] = set().union(*choices.values())
        return len(voters) >= self._needed

    def votes(self, attempt: int, step: Step) -> Iterator[Vote]:
        for value, voters in self._voters.get((attempt, step), {}).items():
            yield from (Vote(step, attempt, voter, value) for voter in sorted(voters))
