"""Round-robin among the nodes that are retained and have been answering.

Reference: "Byzantine-Robust Federated Fire Detection with a Rotating Coordinator", section 5.
"""

from collections.abc import Collection
from typing import Self

from pydantic import BaseModel, ConfigDict, Field

_WINDOW = 5  # The rounds by which a node is judged.
_MIN_ANSWERS = 4
_MIN_LATEST_ANSWERS = 3  # It must have answered in each of so many last rounds.
_ROUNDS_BETWEEN_EXCUSES = 2  # A coordinator among four or more leads no oftener.


class Rotation(BaseModel):
    """Who coordinated last, and who has been answering; from these follows who is next.

    ``history`` says for each node whether it answered in its last rounds, oldest first.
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
        has_answered_lately = all(settled[-_MIN_LATEST_ANSWERS:])
        return has_answered_lately and settled.count(False) <= _WINDOW - _MIN_ANSWERS

    def succession(self, retained: Collection[str]) -> list[str]:
        """Who coordinates next, and who takes over in turn: the eligible first, then the rest."""

        def rank(node: str) -> tuple[bool, bool, tuple[int, str]]:
            has_had_its_turn = _place(node) <= _place(self.coordinator)
            return not self.is_eligible(node), has_had_its_turn, _place(node)

        return sorted(retained, key=rank)

    def after(
        self,
        coordinator: str,
        asked: Collection[str],
        answered: Collection[str],
        answered_before: Collection[str] = (),
    ) -> Self:
        """The rotation after a round. Those who ``answered_before`` dispute their last absence."""
        excused = {
            node: rounds - 1
            for node, rounds in self.excused.items()
            if rounds > 1 and node in asked
        }
        history = {}
        for node in sorted(asked):
            earlier = self.history.get(node, [])[-_WINDOW:]
            was_absent = earlier[-1:] == [False]
            if was_absent and node in answered_before and node not in self.excused:
                earlier[-1] = True
                excused[node] = _ROUNDS_BETWEEN_EXCUSES
            history[node] = [*earlier, node in answered]
        return type(self)(
            coordinator=coordinator, history=history, excused=dict(sorted(excused.items()))
        )


def _place(node: str) -> tuple[int, str]:
    """So that node-10 comes after node-9."""
    return len(node), node
