"""Runs the cells that have no result yet."""

import logging
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from fedfire.bench.cluster import run_jobs
from fedfire.bench.jobs import Job, Result, jobs_for
from fedfire.bench.suite import Cell
from fedfire.bench.tables import Outcome
from fedfire.errors import FedfireError
from fedfire.progress import track
from fedfire.storage import read_record, write_record

log = logging.getLogger(__name__)


class Runner:
    """Results are kept in ``store`` as they come, where every suite finds them."""

    def __init__(self, cells: Sequence[Cell], datasets: Mapping[str, Path], store: Path) -> None:
        self._cells, self._store = cells, store
        self._jobs = jobs_for((cell.settings for cell in cells), datasets)
        self._results: dict[str, Result] = {}
        self._failures: dict[str, str] = {}
        for job in self._jobs:
            with suppress(FileNotFoundError, FedfireError):  # A damaged one is run again.
                self._results[job.key] = read_record(self._path(job), Result)

    def run(self, address: str | None = None, workers: int | None = None) -> None:
        distinct = {job.key: job for job in self._jobs}
        pending = [job for key, job in distinct.items() if key not in self._results]
        log.info("%d runs, of which %d are left to do.", len(distinct), len(pending))
        if not pending:
            return
        self._store.mkdir(parents=True, exist_ok=True)
        for job, outcome in track(run_jobs(pending, address, workers), "Runs", len(pending)):
            if isinstance(outcome, Result):
                write_record(self._path(job), outcome)
                self._results[job.key] = outcome
            else:
                log.warning("A run failed: %s", outcome)
                self._failures[job.key] = outcome

    def outcomes(self) -> list[Outcome]:
        return [
            Outcome(cell, self._results.get(job.key), self._failures.get(job.key))
            for cell, job in zip(self._cells, self._jobs, strict=True)
        ]

    def _path(self, job: Job) -> Path:
        return self._store / f"{job.key}.json"
