"""Memory, disk and time a round: of five nodes that keep being killed, and of 300 simulated ones.

The disk leaves out rounds.jsonl, which gains a line a round.
"""

import argparse
import random
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

from benchmarks.timing import row
from fedfire.training.settings.experiment import experiment
from tests.support.federation import Federation

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("dataset", type=Path)
parser.add_argument("part", choices=["kills", "crowd"])
parser.add_argument("--weights", type=Path, help="of MobileNet-V2")
parser.add_argument("--rounds", type=int, help="1,000 for kills, and 20 for the crowd")


class Reading(NamedTuple):
    """A process's clocks at the end of a round."""

    round: int
    seconds: float
    processor_seconds: float


class Gauge:
    """A gauge on one process and its folder. It prints a row for the rounds since the last."""

    def __init__(self, pid: int, folder: Path) -> None:
        self._process = psutil.Process(pid)
        self._folder = folder
        self._last = self._read(1)
        row("round", "seconds a round", "processor seconds", "MB resident", "MB on disk")

    def report(self, round: int) -> None:
        now = self._read(round)
        rounds = now.round - self._last.round
        row(
            round,
            (now.seconds - self._last.seconds) / rounds,
            (now.processor_seconds - self._last.processor_seconds) / rounds,
            self._process.memory_info().rss // 10**6,
            self._stored_bytes() // 10**6,
        )
        self._last = now

    def _read(self, round: int) -> Reading:
        times = self._process.cpu_times()
        return Reading(round, time.monotonic(), times.user + times.system)

    def _stored_bytes(self) -> int:
        total = 0
        for path in self._folder.rglob("[!.]*"):
            if path.name != "rounds.jsonl":
                with suppress(FileNotFoundError):
                    total += path.stat().st_size
        return total


def kills(folder: Path, dataset: Path, weights: Path | None, rounds: int) -> None:
    """The measured node is never killed, or a leak could not show."""
    dice = random.Random(0)
    kill_count = 0
    settings = experiment(weights=weights, rounds=rounds, compression="compact", timeout=10)
    with Federation(folder, dataset, settings) as nodes:
        nodes.launch().command("start")
        nodes.wait(lambda: nodes.height(0) >= 2)
        gauge = Gauge(nodes.processes[0].pid, nodes.bundle(0) / "state")
        for round in range(10, rounds + 1, 10):
            nodes.wait(lambda round=round: nodes.height(0) > round)
            if round % 100 == 0:
                gauge.report(round)
            if dice.random() < 0.3 and round < rounds:
                time.sleep(dice.random())
                victim = dice.randrange(1, 5)
                nodes.kill(victim)
                nodes.launch(victim)
                kill_count += 1
        summary = nodes.summary()
    print(f"{kill_count} kills; all ended on one model after {summary.rounds} rounds")
    print(f"evicted: {summary.evicted}; rejections: {summary.rejections}")


def crowd(folder: Path, dataset: Path, weights: Path | None, rounds: int) -> None:
    run = folder / "run"
    command = [sys.executable, "-m", "fedfire", "simulate", str(dataset), "--out", str(run)]
    command += ["--nodes", "300", "--rounds", str(rounds + 1)]
    if weights:
        command += ["--weights", str(weights)]

    with subprocess.Popen(
        command, text=True, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE
    ) as simulation:
        round_lines = (line for line in simulation.stderr or () if line.startswith("Round"))
        for round, _ in enumerate(round_lines, start=1):
            if round == 1:
                gauge = Gauge(simulation.pid, run)
            elif round % 5 == 0:
                gauge.report(round)


def main(arguments: argparse.Namespace) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        if arguments.part == "kills":
            kills(Path(scratch), arguments.dataset, arguments.weights, arguments.rounds or 1000)
        else:
            crowd(Path(scratch), arguments.dataset, arguments.weights, arguments.rounds or 20)


if __name__ == "__main__":
    main(parser.parse_args())
