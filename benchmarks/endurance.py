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

import psutil

from benchmarks.timing import row
from fedfire.training.runs.folder import RunFolder
from fedfire.training.settings.experiment import experiment
from tests.support.federation import Federation

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("dataset", type=Path)
parser.add_argument("part", choices=["kills", "crowd"])
parser.add_argument("--weights", type=Path, help="of MobileNet-V2")
parser.add_argument("--rounds", type=int, help="1,000 for kills, and 20 for the crowd")
arguments = parser.parse_args()


class Gauge:
    """Prints a row for the rounds since the last one."""

    def __init__(self, pid, folder):
        self._process, self._folder = psutil.Process(pid), folder
        self._last = (1, time.monotonic(), self._processor_seconds())
        row("round", "seconds a round", "processor seconds", "MB resident", "MB on disk")

    def report(self, round):
        now = (round, time.monotonic(), self._processor_seconds())
        rounds, seconds, processor = (a - b for a, b in zip(now, self._last, strict=True))
        resident, self._last = self._process.memory_info().rss // 10**6, now
        row(round, seconds / rounds, processor / rounds, resident, self._stored_bytes() // 10**6)

    def _processor_seconds(self):
        return sum(self._process.cpu_times()[:2])

    def _stored_bytes(self):
        total = 0
        for path in self._folder.rglob("[!.]*"):
            with suppress(FileNotFoundError):
                total += path.stat().st_size * (path.name != "rounds.jsonl")
        return total


def kills(folder):
    """The measured node is never killed, or a leak could not show."""
    rounds, dice, count = arguments.rounds or 1000, random.Random(0), 0
    settings = experiment(
        weights=arguments.weights, rounds=rounds, compression="compact", timeout=10
    )
    with Federation(folder, arguments.dataset, settings) as nodes:
        nodes.launch().command("start")
        nodes.wait(lambda: nodes.height(0) >= 2)
        gauge = Gauge(nodes.processes[0].pid, nodes.bundle(0) / "state")
        for round in range(10, rounds + 1, 10):
            nodes.wait(lambda round=round: nodes.height(0) > round)
            if round % 100 == 0:
                gauge.report(round)
            if dice.random() < 0.3 and round < rounds:
                time.sleep(dice.random())
                nodes.kill(victim := dice.randrange(1, 5))
                nodes.launch(victim)
                count += 1
        summary = nodes.summary()
    print(f"{count} kills; all ended on one model after {summary.rounds} rounds")
    print(f"evicted: {summary.evicted}; rejections: {summary.rejections}")


def crowd(folder):
    rounds, run = arguments.rounds or 20, RunFolder(folder / "run")
    command = [sys.executable, "-m", "fedfire", "simulate", arguments.dataset, "--out", run.path]
    command += ["--nodes", "300", "--rounds", str(rounds + 1)]
    command += ["--weights", arguments.weights] * bool(arguments.weights)
    pipes = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, text=True, **pipes) as simulation:
        for round, _ in enumerate((n for n in simulation.stderr if n.startswith("Round")), 1):
            if round == 1:
                gauge = Gauge(simulation.pid, run.path)
            elif round % 5 == 0:
                gauge.report(round)


with tempfile.TemporaryDirectory() as scratch:
    {"kills": kills, "crowd": crowd}[arguments.part](Path(scratch))
