"""Which attack runs in which round, written ``sign-flip@3-6/ipm:epsilon=10@10``."""

import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

from fedfire.attacks import ATTACKS
from fedfire.attacks.base import Attack, OmniscientAttack
from fedfire.core.errors import FedfireError

_ROUNDS = re.compile(r"(?P<first>\d{1,9})(?:-(?P<last>\d{1,9})?)?")
_FOR_EVER = sys.maxsize


@dataclass(frozen=True)
class AttackPlan:
    """The attack of each round, as phases.

    Where phases overlap, the later one wins. Outside them all, attackers are honest.
    """

    phases: tuple[tuple[range, Attack], ...] = ()

    @classmethod
    def parse(cls, spec: str | None, first_round: int = 1) -> Self:
        phases = split_phases(spec, first_round)
        return cls(tuple((rounds, ATTACKS.create(attack)) for rounds, attack in phases))

    def at(self, round: int) -> Attack:
        for rounds, attack in reversed(self.phases):
            if round in rounds:
                return attack
        return Attack()

    def only_forges_from(self, round: int) -> bool:
        """Whether the attack is omniscient in this round and in every later one."""
        changes = {end for rounds, _ in self.phases for end in (rounds.start, rounds.stop)}
        later_changes = [change for change in changes if round < change < _FOR_EVER]
        attacks = map(self.at, [round, *later_changes])
        return all(isinstance(attack, OmniscientAttack) for attack in attacks)

    @property
    def hidden_view(self) -> str | None:
        """The view in which the last backdoor hides fires."""
        for _, attack in reversed(self.phases):
            if attack.hidden_view:
                return attack.hidden_view
        return None

    @property
    def needs_momentum(self) -> bool:
        return any(attack.needs_momentum for _, attack in self.phases)


def split_phases(spec: str | None, first_round: int = 1) -> Iterator[tuple[range, str]]:
    """Each phase's rounds, and its attack as written."""
    if not spec:
        return
    for phase in spec.split("/"):
        attack, at_sign, when = phase.partition("@")
        match = _ROUNDS.fullmatch(when.strip() if at_sign else "1")
        if not match or int(match["first"]) > int(match["last"] or _FOR_EVER):
            raise FedfireError(
                f"{when!r} names no rounds; write '{attack}@5' for 5 on, or '{attack}@5-9'."
            )
        start = max(int(match["first"]), first_round)
        stop = int(match["last"]) + 1 if match["last"] else _FOR_EVER
        yield range(start, stop), attack
