"""Round-robin among the nodes that are retained and have been answering.

Reference: "Byzantine-Robust Federated Fire Detection with a Rotating Coordinator", section 5.
"""

from collections.abc import Collection
from typing import Self

from pydantic import BaseModel, ConfigDict, Field

_WINDOW, _MIN_ANSWERS, _FRESH = 5, 4, 3
_ROUNDS_BETWEEN_EXCUSES = 2  # A coordinator among four or more leads no oftener.


class Rotation(BaseModel):
    """``history`` says for each node whether it answered in its last rounds, oldest first.

    A node's newest entry is only one coordinator's word. It counts once the next round has
    passed, in which the node can say that it did answer. Rounds before a node's first count as
    answered. ``excused`` has the rounds for which a node cannot say so again.
    """

    model_config = ConfigDict(frozen=True)

    coordinator: str = ""
    history: dict[str, list[bool]] = {}
    excused: dict[str, int] = Field({}, exclude_if=lambda excused: not excused)

    def is_eligible(self, node: str) -> bool:
        settled = self.history.get(node, [])[:-1]
        return all(settled[-_FRESH:]) and settled.count(False) <= _WINDOW - _MIN_ANSWERS

    def succession(self, retained: Collection[str]) -> list[str]:
        """Who coordinates next, and who takes over in turn: the eligible first, then the rest."""
        last = _place(self.coordinator)
        return sorted(
            retained, key=lambda n: (not self.is_eligible(n), _place(n) <= last, _place(n))
        )

    def after(
        self,
        coordinator: str,
        asked: Collection[str],
        answered: Collection[str],
        answered_before: Collection[str] = (),
    ) -> Self:
        history = {}
        excused = {n: rounds - 1 for n, rounds in self.excused.items() if rounds > 1 and n in asked}
        for node in sorted(asked):
            earlier = self.history.get(node, [])[-_WINDOW:]
            if earlier[-1:] == [False] and node in answered_before and node not in self.excused:
                earlier[-1] = True
                excused[node] = _ROUNDS_BETWEEN_EXCUSES
            history[node] = [*earlier, node in answered]
        return type(self)(
            coordinator=coordinator, history=history, excused=dict(sorted(excused.items()))
        )


def _place(node: str) -> tuple[int, str]:
    """So that node-10 comes after node-9."""
    return len(node), node
