"""What a round's coordinator passes on."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from fedfire.federation.state import wire_pb2 as wire
from fedfire.rounds.step import RoundResult


@dataclass(frozen=True)
class Handoff:
    """The result, and any signed updates that prove it. ``errors`` says why others gave none."""

    result: RoundResult
    updates: Sequence[wire.Update]
    errors: Mapping[str, str] = field(default_factory=dict)
