"""Round-robin among the nodes that are retained and have been answering.

Reference: "Byzantine-Robust Federated Fire Detection with a Rotating Coordinator", section 5.
"""

from collections.abc import Collection
from typing import Self

from pydantic import BaseModel, ConfigDict

_WINDOW, _LEAST_ANSWERS, _FRESH = 5, 4, 3


class Rotation(BaseModel):
    """``history`` says for each node whether it answered in its last rounds, oldest first.

    A node's newest entry is only one coordinator's word. It counts once the next round has
    passed, in which the node can say that it did answer. Rounds before a node's first count as
    answered.
    """

    model_config = ConfigDict(frozen=True)

    coordinator: str = ""
    history: dict[str, list[bool]] = {}

    def is_eligible(self, node: str) -> bool:
        settled = self.history.get(node, [])[:-1]
        return all(settled[-_FRESH:]) and settled.count(False) <= _WINDOW - _LEAST_ANSWERS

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
        for node in sorted(asked):
            earlier = self.history.get(node, [])[-_WINDOW:]
            if earlier and node in answered_before:
                earlier[-1] = True
            history[node] = [*earlier, node in answered]
        return type(self)(coordinator=coordinator, history=history)


def _place(node: str) -> tuple[int, str]:
    """So that node-10 comes after node-9."""
    return len(node), node
