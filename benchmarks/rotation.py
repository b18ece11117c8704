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

CASES: dict[str, dict[str, object]] = {
    "peer": {"rounds": 100, "compression": "compact"},
    "traffic": {"rounds": 10, "compression": "top-k", "preset": "paper", "defense": "safeguard"},
    "attack": {"rounds": 12, "compression": "compact", "attack": "label-flip@4"},
    "superlink": {"rounds": 5, "compression": "compact", "timeout": 300},
}
COLUMNS = (
    "case",
    "same model",
    "evicted",
    "fixed server",
    "turns",
    "s a round",
    "MB a round",
    "peak MB",
)


def peak_megabytes(pid: int) -> int:
    status = Path(f"/proc/{pid}/status").read_text()
    kibibytes = int(status.partition("VmHWM:")[2].split()[0])
    return kibibytes * 1024 // 10**6


def seconds_a_round(nodes: Federation, rounds: int) -> float:
    """Without the first round, which waits for the features."""
    nodes.wait(lambda: nodes.height(0) >= 2)
    began = time.monotonic()
    first_height = nodes.height(0)
    while nodes.height(0) <= rounds:
        time.sleep(0.02)
    return (time.monotonic() - began) / int(nodes.height(0) - first_height)


def measure(case: str, dataset: Path, weights: Path | None, scratch: Path) -> None:
    given = {"weights": weights, **CASES[case]}
    settings = experiment(given)
    honest = experiment({key: value for key, value in given.items() if key != "attack"})
    rounds = int(str(given["rounds"]))
    link = "superlink" if case == "superlink" else "peer"
    fixed = simulate(dataset, scratch / "fixed", settings)

    with (
        Namespaces(5) as network,
        Federation(scratch, dataset, honest, network, link=link) as nodes,
    ):
        nodes.launch(0, 1, 2, 4)
        nodes.launch(3, options=["--attack", settings.attack] if settings.attack else [])
        sent_before = network.bytes_sent()
        nodes.command("start")
        seconds = seconds_a_round(nodes, rounds)
        summary = nodes.summary()
        sent = network.bytes_sent() - sent_before

        turns = Counter(record.coordinator for record in nodes.run(0).records())
        row(
            case,
            summary.model_sha256 == fixed.model_sha256,
            summary.evicted,
            fixed.evicted,
            " ".join(str(turns[name]) for name in sorted(turns)),
            f"{seconds:.2f}",
            f"{sent / rounds / 1e6:.2f}",
            max(peak_megabytes(process.pid) for process in nodes.processes.values()),
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", type=Path)
    parser.add_argument("cases", nargs="*", help=", ".join(CASES))
    parser.add_argument("--weights", type=Path, help="of MobileNet-V2")
    arguments = parser.parse_args()

    row(*COLUMNS)
    for case in arguments.cases or CASES:
        with tempfile.TemporaryDirectory() as scratch:
            measure(case, arguments.dataset, arguments.weights, Path(scratch))


if __name__ == "__main__":
    main()
