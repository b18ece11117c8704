"""Which attack runs in which round, written ``sign-flip@3-6/ipm:epsilon=10@10``."""

import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

from fedfire.attacks import ATTACKS
from fedfire.attacks.base import Attack, OmniscientAttack
from fedfire.core.errors import FedfireError


@dataclass(frozen=True)
class AttackPlan:
    """Where phases overlap, the later one wins. Outside them all, attackers are honest."""

    phases: tuple[tuple[range, Attack], ...] = ()

    @classmethod
    def parse(cls, spec: str | None, first_round: int = 1) -> Self:
        phases = split_phases(spec, first_round)
        return cls(tuple((rounds, ATTACKS.create(attack)) for rounds, attack in phases))

    def at(self, round: int) -> Attack:
        return next((attack for rounds, attack in self.phases[::-1] if round in rounds), Attack())

    def only_forges_from(self, round: int) -> bool:
        """Whether the attack is omniscient in this round and in every later one."""
        changes = {end for rounds, _ in self.phases for end in (rounds.start, rounds.stop)}
        later = (change for change in changes if round < change < sys.maxsize)
        return all(isinstance(self.at(each), OmniscientAttack) for each in (round, *later))

    @property
    def hidden_view(self) -> str | None:
        """Of the last backdoor."""
        return next(filter(None, (attack.hidden_view for _, attack in self.phases[::-1])), None)

    @property
    def needs_momentum(self) -> bool:
        return any(attack.needs_momentum for _, attack in self.phases)


def split_phases(spec: str | None, first_round: int = 1) -> Iterator[tuple[range, str]]:
    """Each phase's rounds, and its attack as written."""
    for phase in spec.split("/") if spec else []:
        attack, timed, when = phase.partition("@")
        match = re.fullmatch(r"(\d{1,9})(?:-(\d{1,9})?)?", when.strip() if timed else "1")
        if not match or int(match[1]) > int(match[2] or sys.maxsize):
            raise FedfireError(
                f"{when!r} names no rounds; write '{attack}@5' for 5 on, or '{attack}@5-9'."
            )
        stop = int(match[2]) + 1 if match[2] else sys.maxsize
        yield range(max(int(match[1]), first_round), stop), attack
