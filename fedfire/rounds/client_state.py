"""What a node carries between rounds, on disk: its error-feedback residual and its momentum."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

from fedfire.core.arrays import Vector
from fedfire.core.errors import FedfireError
from fedfire.core.storage import Record, pack_tensors, read_tensors, write_atomically

ClientState: TypeAlias = Mapping[str, Vector]

log = logging.getLogger(__name__)


class _Header(Record):
    """The round whose update the file was written for."""

    round: int


@dataclass(frozen=True)
class ClientStateFile:
    """A file with the state from before and after the last update, which may never have arrived."""

    path: Path

    def load(self, credited: int) -> ClientState:
        """``credited`` is the last round in which the server admitted this node's update."""
        if not (credited and self.path.exists()):
            return {}
        try:
            header, tensors = read_tensors(self.path, _Header)
        except FedfireError:  # Or the node would fail in every round, for want of one residual.
            log.warning(
                "%s is damaged, so this node goes on without its residual and momentum.", self.path
            )
            return {}

        side = "after/" if header.round == credited else "before/"
        return {
            name.removeprefix(side): tensor
            for name, tensor in tensors.items()
            if name.startswith(side)
        }

    def save(self, round: int, before: ClientState, after: ClientState) -> None:
        if after:
            tensors = {f"before/{name}": tensor for name, tensor in before.items()}
            tensors |= {f"after/{name}": tensor for name, tensor in after.items()}
            write_atomically(self.path, pack_tensors(_Header(round=round), tensors))
