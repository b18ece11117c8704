"""Runs the cells that have no result yet."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path

from fedfire.core.progress import track
from fedfire.suites.cluster import run_jobs
from fedfire.suites.figures import CHANGE
from fedfire.suites.jobs import RunResult, jobs_for
from fedfire.suites.suite import GridCell
from fedfire.suites.tables import CellResult

log = logging.getLogger(__name__)


class SuiteRunner:
    """Results are kept in ``out`` as they come, where every suite finds them."""

    def __init__(self, cells: Sequence[GridCell], datasets: Mapping[str, Path], out: Path) -> None:
        runs = [
            (run, cell.inference) for cell in cells for run in (cell.settings, cell.baseline) if run
        ]
        jobs = jobs_for((run for run, _ in runs), datasets, out)
        self._cells = cells
        self._jobs = {run: job.attacked_by(run[1]) for run, job in zip(runs, jobs, strict=True)}
        self._results = {job.file: job.kept() for job in self._jobs.values()}
        self._failures: dict[Path, str] = {}

    def run(self, address: str | None = None, workers: int | None = None) -> None:
        distinct = {job.file: job for job in self._jobs.values()}.values()
        pending = [job for job in distinct if not self._results[job.file]]
        log.info("%d runs, of which %d are left to do.", len(distinct), len(pending))
        if not pending:
            return
        pending[0].file.parent.mkdir(parents=True, exist_ok=True)  # Or fail before the first run.
        for job, outcome in track(run_jobs(pending, address, workers), "Runs", len(pending)):
            if isinstance(outcome, RunResult):
                self._results[job.file] = job.keep(outcome)
            else:
                log.warning("A run failed: %s", outcome)
                self._failures[job.file] = outcome

    def outcomes(self) -> list[CellResult]:
        return list(map(self._outcome, self._cells))

    def _outcome(self, cell: GridCell) -> CellResult:
        file = self._jobs[cell.settings, cell.inference].file
        result, failure = self._results[file], self._failures.get(file)
        if cell.baseline and result:
            file = self._jobs[cell.baseline, cell.inference].file
            if not (baseline := self._results[file]):
                return CellResult(cell, None, self._failures.get(file))
            if "accuracy" in result.figures:  # A data set may have no test split.
                change = result.figures["accuracy"] - baseline.figures["accuracy"]
                result = result.model_copy(update={"figures": result.figures | {CHANGE: change}})
        return CellResult(cell, result, failure)
