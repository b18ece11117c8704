"""Test accuracy of the recipes, the algorithms, the codecs, and sites without fires."""

from statistics import fmean

from benchmarks.sweep import Sweep, accuracies, mean_accuracy, row

sweep, parts = Sweep.from_arguments(__doc__, seeds=[0, 1, 2])

PAPER = {"preset": "paper"}
TABLES = {
    "recipes": [{}, PAPER, {"backbone": "facebook/dinov2-small"}],
    "codecs": [
        {**recipe, "compression": codec}
        for recipe in ({}, PAPER)
        for codec in ("float32", "int8", "int4", "top-k", "compact")
    ],
    "fireless": [{}, {"fireless": 2}, {"fireless": 2, "seed-examples": 0, "defense": "fedavg"}],
}

for part in parts or TABLES:
    row(part, "balanced accuracy", "by seed", "fire recall", "false alarms", "bytes", "ratio")
    for settings in TABLES[part]:
        runs = sweep.run(settings)
        row(
            " ".join(f"{key}={value}" for key, value in settings.items()) or "default",
            f"{mean_accuracy(runs):.4f}",
            " ".join(f"{accuracy:.3f}" for accuracy in accuracies(runs)),
            fmean(run.test.fire_recall for run in runs),
            fmean(run.test.false_alarm_rate for run in runs),
            runs[0].uplink_bytes_per_update,
            f"{4 * runs[0].parameters / runs[0].uplink_bytes_per_update:.1f}",
        )
