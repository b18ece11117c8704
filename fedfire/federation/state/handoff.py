"""What a round's coordinator passes on."""

from collections.abc import Sequence
from dataclasses import dataclass

from fedfire.federation.state import wire_pb2 as wire
from fedfire.rounds.step import RoundResult


@dataclass(frozen=True)
class Handoff:
    """A round's result, and the signed updates that prove it."""

    result: RoundResult
    updates: Sequence[wire.Update]
