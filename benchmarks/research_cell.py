"""One cell of the hybrid paper, in this checkout and in another, turn by turn on one core."""

import argparse
import json
import os
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.timing import row

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("data", type=Path, help="UCI-HAR")
parser.add_argument("other", type=Path, help="the other checkout")
parser.add_argument("--attack", default="alie")
parser.add_argument("--attackers", default="12")
parser.add_argument("--turns", type=int, default=2)
arguments = parser.parse_args()


def cell(checkout):
    """Its processor seconds, and its model."""
    with tempfile.TemporaryDirectory() as out:
        command = [sys.executable, "-m", "fedfire", "simulate", arguments.data.absolute(), "--json"]
        command += ["--task", "har", "--rounds", "100", "--defense", "hybrid", "--out", out]
        command += ["--attack", arguments.attack, "--attackers", arguments.attackers]
        began = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
        done = subprocess.run(
            command, cwd=checkout, env=environment, check=True, capture_output=True
        )
    seconds = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - began
    return seconds, json.loads(done.stdout)["model_sha256"]


turns = [(cell(arguments.other), cell(Path.cwd())) for _ in range(arguments.turns)]
(theirs, their_model), (ours, our_model) = map(min, zip(*turns, strict=True))
row("the other's seconds", "ours", "times as fast", "the same model")
row(theirs, ours, theirs / ours, their_model == our_model)
