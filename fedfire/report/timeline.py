"""What each node did in each round, as a grid of bounded width and as CSV."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import Enum
from statistics import fmean
from typing import NamedTuple

from fedfire.core.formatting import natural_order, spans
from fedfire.report.run import RunHistory
from fedfire.report.spreadsheet import csv_bytes
from fedfire.rounds.admit import Rejection
from fedfire.rounds.record import RoundRecord

_MAX_COLUMNS = 50
_ABSENCES = {Rejection.NO_REPLY: "no reply came", Rejection.FAILED: "it answered with an error"}


class Part(Enum):
    """A node's part in a round, with its sign and its meaning, from the gravest down."""

    evicted = "\N{MULTIPLICATION SIGN}", "Evicted"
    suspect = "?", "Suspect, and left out"
    rejected = "!", "Bad reply"
    absent = "\N{EN DASH}", "Absent"
    counted = "", "Counted"
    discounted = "↓", "Under half an equal share"
    out = "", "Out since its eviction"
    unasked = "", "Not asked"
    unrecorded = "·", "No record"

    def __init__(self, sign: str, meaning: str) -> None:
        self.sign = sign
        self.meaning = meaning


IRREGULAR = (Part.evicted, Part.suspect, Part.rejected, Part.absent)


class NodeRound(NamedTuple):
    """One node's part in one round."""

    record: RoundRecord
    part: Part
    reason: str = ""


class Cell(NamedTuple):
    """One node's part in the rounds of one column, and whether it ``led`` any of them."""

    part: Part
    led: bool = False
    reason: str = ""


class Irregularity(NamedTuple):
    """All the rounds in which a node had that part, and the latest reason."""

    node: str
    part: Part
    rounds: list[int]
    reason: str


@dataclass(frozen=True)
class Timeline:
    """A grid with a row for each node, and the list of its irregularities.

    A column stands for ``columns.step`` rounds, from the one in ``columns`` on.
    """

    columns: range
    rows: dict[str, list[Cell]]
    incidents: list[Irregularity]

    @classmethod
    def of(cls, run: RunHistory) -> "Timeline":
        rounds_per_column = max(1, math.ceil(len(run.rounds) / _MAX_COLUMNS))
        columns = run.rounds[::rounds_per_column]
        rows = {}
        incidents = [
            Irregularity(eviction.node, Part.evicted, [eviction.round], eviction.reason)
            for eviction in run.evictions
        ]

        for node, turns in _turns(run).items():
            by_column: dict[int, list[NodeRound]] = defaultdict(list)
            for turn in turns:
                by_column[(turn.record.round - columns.start) // columns.step].append(turn)
            rows[node] = [_cell(node, by_column[column]) for column in range(len(columns))]

            parts = {turn.part for turn in turns} - {Part.evicted}
            incidents += [_irregularity(node, part, turns) for part in IRREGULAR if part in parts]

        incidents.sort(key=lambda incident: IRREGULAR.index(incident.part))
        return cls(columns, rows, incidents)

    @property
    def parts(self) -> list[Part]:
        shown = {cell.part for row in self.rows.values() for cell in row}
        return sorted(shown, key=lambda part: (part in IRREGULAR, list(Part).index(part)))

    @property
    def gravest_first(self) -> list[str]:
        irregular = [incident.node for incident in self.incidents]
        return list(dict.fromkeys([*irregular, *self.rows]))


def timeline_csv(run: RunHistory) -> bytes:
    return csv_bytes(
        ["node", "round", "part", "coordinator", "weight", "bytes", "reason"],
        (
            [
                node,
                record.round,
                part.name,
                int(record.coordinator == node),
                record.weights.get(node),
                record.payload_bytes.get(node),
                reason,
            ]
            for node, turns in _turns(run).items()
            for record, part, reason in turns
        ),
    )


def _turns(run: RunHistory) -> dict[str, list[NodeRound]]:
    """Each node's part in every recorded round."""
    nodes = sorted({*run.last_asked, *run.evicted}, key=natural_order)
    turns: dict[str, list[NodeRound]] = {node: [] for node in nodes}
    pending = run.evictions[::-1]
    out: set[str] = set()

    for record in run.records:
        asked = dict(_asked(record))
        while pending and pending[-1].round <= record.round:
            round, node, reason = pending.pop()
            out.add(node)
            if round == record.round:
                asked[node] = NodeRound(record, Part.evicted, reason)
        out -= {node for node, turn in asked.items() if turn.part is not Part.evicted}
        for node in nodes:
            idle = Part.out if node in out else Part.unasked
            turns[node].append(asked.get(node) or NodeRound(record, idle))
    return turns


def _asked(record: RoundRecord) -> Iterator[tuple[str, NodeRound]]:
    """The part of each node that was asked in the round."""
    half_share = fmean(record.weights.values() or [0]) / 2
    for node in record.admitted:
        if node in record.suspects:
            yield node, NodeRound(record, Part.suspect, record.suspects[node])
        else:
            is_discounted = node in record.weights and record.weights[node] <= half_share
            yield node, NodeRound(record, Part.discounted if is_discounted else Part.counted)
    for node, why in record.rejected.items():
        part = Part.absent if why in _ABSENCES else Part.rejected
        yield node, NodeRound(record, part, _ABSENCES.get(why, why.value))


def _irregularity(node: str, part: Part, turns: Sequence[NodeRound]) -> Irregularity:
    """The node must have had that part in one of the turns."""
    matching = [turn for turn in turns if turn.part is part]
    return Irregularity(node, part, [turn.record.round for turn in matching], matching[-1].reason)


def _cell(node: str, turns: Sequence[NodeRound]) -> Cell:
    """The gravest incident, or else the commonest part."""
    parts = [turn.part for turn in turns] or [Part.unrecorded]
    led = any(turn.record.coordinator == node for turn in turns)
    for part in IRREGULAR:
        if part in parts:
            irregularity = _irregularity(node, part, turns)
            return Cell(part, led, f"{spans(irregularity.rounds)}: {irregularity.reason}")
    return Cell(max(dict.fromkeys(parts), key=parts.count), led)
