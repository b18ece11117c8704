"""Five real nodes beside the fixed server: the model, turns, time, traffic and memory.

Run it as root, with iproute2: each node gets a network namespace, whose bytes are counted.
"""

import argparse
import tempfile
import time
from collections import Counter
from pathlib import Path

from benchmarks.timing import row
from fedfire.training.settings.experiment import experiment
from fedfire.training.simulation.run import simulate
from tests.support.federation import Federation
from tests.support.namespaces import Namespaces

CASES = {
    "peer": {"rounds": 100, "compression": "compact"},
    "traffic": {"rounds": 10, "compression": "top-k", "preset": "paper", "defense": "safeguard"},
    "attack": {"rounds": 12, "compression": "compact", "attack": "label-flip@4"},
    "superlink": {"rounds": 5, "compression": "compact", "timeout": 300},
}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("dataset", type=Path)
parser.add_argument("cases", nargs="*", help=", ".join(CASES))
parser.add_argument("--weights", type=Path, help="of MobileNet-V2")
arguments = parser.parse_args()


def peak_megabytes(process):
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) * 1024 // 10**6


row("case", "same model", "evicted", "fixed server", "turns", "s a round", "MB a round", "peak MB")
for case in arguments.cases or CASES:
    given = {"weights": arguments.weights, **CASES[case]}
    settings, link = experiment(given), "superlink" if case == "superlink" else "peer"
    honest = experiment({key: value for key, value in given.items() if key != "attack"})
    with tempfile.TemporaryDirectory() as scratch, Namespaces(5) as network:
        fixed = simulate(arguments.dataset, Path(scratch, "fixed"), settings)
        with Federation(Path(scratch), arguments.dataset, honest, network, link=link) as nodes:
            options = ["--trust-coordinators"] * (link == "superlink")
            nodes.launch(0, 1, 2, 4, options=options)
            nodes.launch(3, options=options + ["--attack", settings.attack] * bool(settings.attack))
            sent = network.bytes_sent()
            nodes.command("start")
            nodes.wait(lambda: nodes.height(0) >= 2)
            began, first = time.monotonic(), nodes.height(0)
            while nodes.height(0) <= settings.rounds:
                time.sleep(0.02)
            seconds = (time.monotonic() - began) / (nodes.height(0) - first)
            summary, sent = nodes.summary(), network.bytes_sent() - sent
            turns = Counter(record.coordinator for record in nodes.run(0).records())
            row(
                case,
                summary.model_sha256 == fixed.model_sha256,
                summary.evicted,
                fixed.evicted,
                " ".join(str(turns[name]) for name in sorted(turns)),
                f"{seconds:.2f}",
                f"{sent / settings.rounds / 1e6:.2f}",
                max(map(peak_megabytes, nodes.processes.values())),
            )
