"""What is known of a run, read without disturbing whichever process is writing it."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from fedfire.core.errors import FedfireError
from fedfire.core.storage import read_record
from fedfire.federation.state.charter import Charter
from fedfire.rounds.record import RoundRecord
from fedfire.training.runs.folder import CAMPAIGNS, CHARTER, RunFolder
from fedfire.training.runs.summary import Summary
from fedfire.training.settings.experiment import Experiment
from fedfire.training.tasks import task_class


class ReportedEviction(NamedTuple):
    """An eviction that a round's record or a summary tells of."""

    round: int
    node: str
    reason: str


@dataclass(frozen=True)
class RunHistory:
    """What is known of a run or a campaign, finished or not.

    ``records`` are in order, but may have gaps. ``earlier`` is of the campaign before.
    """

    name: str
    folder: RunFolder
    settings: Experiment
    summary: Summary | None
    records: list[RoundRecord]
    attackers: list[str] | None
    earlier: Summary | None = None

    @property
    def is_composite(self) -> bool:
        """Before the end, only the settings tell that it may be."""
        return self.summary.composite if self.summary else self.settings.composites

    @property
    def is_fire(self) -> bool:
        return task_class(self.settings.task).makes_detector

    @property
    def last_round(self) -> int:
        if self.summary:
            return self.summary.rounds
        return self.records[-1].round if self.records else 0

    @property
    def rounds(self) -> range:
        """This run's or campaign's, with a record or without."""
        first = self.records[0].round if self.records else self.last_round + 1
        return range(first, self.last_round + 1)

    @cached_property
    def last_asked(self) -> dict[str, int]:
        return {
            node: record.round
            for record in self.records
            for node in (*record.admitted, *record.rejected)
        }

    @cached_property
    def evictions(self) -> list[ReportedEviction]:
        """In order. Only a summary tells of a cheating coordinator, or of an earlier campaign."""
        found = {
            (record.round, node): reason
            for record in self.records
            for node, reason in record.evictions.items()
        }
        summary = self.summary or self.earlier
        if summary:
            for node, round in summary.evicted.items():
                if self.last_asked.get(node, 0) <= round:
                    found[round, node] = summary.eviction_reasons[node]
        return sorted(
            ReportedEviction(round, node, reason) for (round, node), reason in found.items()
        )

    @cached_property
    def evicted(self) -> dict[str, ReportedEviction]:
        """Those that have not been reinstated."""
        return {
            eviction.node: eviction
            for eviction in self.evictions
            if self.last_asked.get(eviction.node, 0) <= eviction.round
        }


def read_run(path: Path) -> RunHistory:
    """``path`` is a run folder, a campaign's folder, or a bundle for its newest campaign."""
    if not path.is_dir():
        raise FedfireError(f"{path} is not a folder; name a run folder or a node's bundle.")
    if (path / CHARTER).exists():
        campaigns = _campaigns(path)
        if not campaigns:
            raise FedfireError(
                f"{path} holds no round yet; wait for one, or with a fixed server name its bundle."
            )
        path = campaigns[-1]

    folder = RunFolder(path)
    # The summary comes first, because a run that has one has all its records.
    summary = folder.summary() if folder.is_finished else None
    # A node that was restored may have written a round twice.
    by_round = {record.round: record for record in folder.records()}
    records = [by_round[round] for round in sorted(by_round)]

    absolute = path.resolve()
    bundle = absolute.parent.parent.parent
    if absolute in _campaigns(bundle) and (bundle / CHARTER).exists():
        before = [RunFolder(other) for other in _campaigns(bundle) if other < absolute]
        earlier = next((other.summary() for other in before[::-1] if other.is_finished), None)
        # An upgrade leaves the charter as it was, and a campaign stores its settings when it ends.
        ended = [campaign for campaign in (*before, folder) if campaign.is_finished]
        stored = ended[-1].config() if ended else read_record(bundle / CHARTER, Charter)
        name = f"{bundle.name}, campaign {absolute.name.lstrip('0')}"
        return RunHistory(name, folder, stored.settings, summary, records, None, earlier)

    settings = folder.config().settings
    attackers = summary.attackers if summary else settings.attacker_names
    return RunHistory(absolute.name, folder, settings, summary, records, attackers)


def _campaigns(bundle: Path) -> list[Path]:
    return sorted((bundle / CAMPAIGNS).glob("[0-9]" * 6))
