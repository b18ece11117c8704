"""Test accuracy of the recipes, the codecs, and sites without fires."""

from statistics import fmean

from benchmarks.sweep import Sweep
from benchmarks.timing import row

sweep, parts = Sweep.from_arguments(__doc__)

TABLES = {
    "recipes": [{}, {"preset": "paper"}, {"backbone": "facebook/dinov2-small"}],
    "codecs": [{"compression": c} for c in ("float32", "int8", "int4", "top-k", "compact")],
    "fireless": [{}, {"fireless": 2}, {"fireless": 2, "seed-examples": 0, "defense": "fedavg"}],
}
RATES = ["accuracy", "fire-recall", "false-alarm-rate"]

for part in parts or TABLES:
    row(part, *RATES, "bytes", "accuracy by seed")
    for settings in TABLES[part]:
        runs = sweep.run(settings)
        row(
            " ".join(f"{key}={value}" for key, value in settings.items()) or "default",
            *(f"{fmean(run[rate] for run in runs):.4f}" for rate in RATES),
            int(runs[0]["bytes"]),
            " ".join(f"{run['accuracy']:.3f}" for run in runs),
        )
