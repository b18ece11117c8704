"""The runs behind a script's tables. They are kept with those of ``fedfire bench``."""

import argparse
from collections.abc import Mapping
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from fedfire.bench.jobs import Job, jobs_for
from fedfire.config import experiment


@dataclass(frozen=True)
class Sweep:
    dataset: Path
    results: Path
    weights: Path | None
    seeds: list[int]
    jobs: int

    @classmethod
    def from_arguments(cls, description: str | None) -> "tuple[Sweep, list[str]]":
        parser = argparse.ArgumentParser(description=description)
        parser.add_argument("dataset", type=Path)
        parser.add_argument("parts", nargs="*", help="the tables to make; all by default")
        parser.add_argument("--results", type=Path, default=Path("runs/bench"))
        parser.add_argument("--weights", type=Path, help="of MobileNet-V2")
        parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
        parser.add_argument("--jobs", type=int, default=1)
        given = vars(parser.parse_args())
        parts = given.pop("parts")
        return cls(**given), parts

    def run(self, settings: Mapping[str, object]) -> list[dict[str, float]]:
        """The figures of each seed."""
        weights = None if "backbone" in settings else self.weights
        runs = [experiment(settings, seed=seed, weights=weights) for seed in self.seeds]
        jobs = jobs_for(runs, {"fire": self.dataset}, self.results)
        with ProcessPoolExecutor(self.jobs) as pool:
            return list(pool.map(_figures, jobs))


def _figures(job: Job) -> dict[str, float]:
    return (job.kept() or job.keep(job.run())).figures
