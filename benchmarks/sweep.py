"""Runs many simulations, and remembers each one's summary so that none is run twice."""

import argparse
import hashlib
import json
import tempfile
from collections.abc import Iterable, Mapping
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

from fedfire.config import experiment
from fedfire.experiments.simulation import simulate
from fedfire.rounds.results import Summary
from fedfire.storage import read_record, write_record


@dataclass(frozen=True)
class Sweep:
    dataset: Path
    results: Path
    weights: Path | None
    seeds: list[int]
    jobs: int

    @classmethod
    def from_arguments(cls, description: str | None, seeds: list[int]) -> "tuple[Sweep, list[str]]":
        parser = argparse.ArgumentParser(description=description)
        parser.add_argument("dataset", type=Path)
        parser.add_argument("parts", nargs="*", help="the tables to make; all by default")
        parser.add_argument("--results", type=Path, default=Path("runs/sweeps"))
        parser.add_argument("--weights", type=Path, help="of MobileNet-V2")
        parser.add_argument("--seeds", type=int, nargs="+", default=seeds)
        parser.add_argument("--jobs", type=int, default=1)
        given = parser.parse_args()
        return cls(
            given.dataset, given.results, given.weights, given.seeds, given.jobs
        ), given.parts

    def run(self, settings: Mapping[str, object]) -> list[Summary]:
        """A summary for each seed."""
        cells = [{**settings, "seed": seed} for seed in self.seeds]
        if self.jobs == 1:
            return [self._run_one(cell) for cell in cells]
        with ProcessPoolExecutor(self.jobs) as pool:
            return list(pool.map(self._run_one, cells))

    def _run_one(self, cell: Mapping[str, object]) -> Summary:
        settings = experiment({"weights": None if "backbone" in cell else self.weights}, cell)
        key = json.dumps([str(self.dataset.absolute()), settings.model_dump_json()])
        path = self.results / f"{hashlib.sha256(key.encode()).hexdigest()[:24]}.json"
        if not path.exists():
            with tempfile.TemporaryDirectory() as folder:
                write_record(path, simulate(self.dataset, Path(folder), settings))
        return read_record(path, Summary)


def accuracies(summaries: Iterable[Summary]) -> list[float]:
    return [summary.test.balanced_accuracy for summary in summaries]


def mean_accuracy(summaries: Iterable[Summary]) -> float:
    return fmean(accuracies(summaries))


def row(*cells: object) -> None:
    print(
        "| " + " | ".join(f"{c:.3f}" if isinstance(c, float) else str(c) for c in cells) + " |",
        flush=True,
    )
