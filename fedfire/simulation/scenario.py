"""What a simulation needs of a data set, whatever the task."""

from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

from fedfire.learning.examples import Examples
from fedfire.rounds.state import State
from fedfire.runs.folder import RunConfig, RunFolder
from fedfire.runs.results import Summary
from fedfire.tasks.base import Setup


class Holdings(Protocol):
    """Who holds which examples. Nodes go by their numbers."""

    @property
    def kit(self) -> Setup: ...

    def training(self, node: int) -> Examples: ...

    def validation(self, node: int) -> Examples: ...


class Scenario(Protocol):
    """The server's view."""

    @property
    def config(self) -> RunConfig: ...

    def prepare(self, folder: Path) -> Setup:
        """Leave in the run's folder whatever the nodes will need."""

    def pooled(self, nodes: Sequence[int]) -> Examples:
        """The training examples of nodes that collude."""

    def finish(self, folder: RunFolder, state: State, attackers: list[str]) -> Summary: ...
