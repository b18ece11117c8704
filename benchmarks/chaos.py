"""The chaos test of ``fedfire watch`` for as long as you like, with its memory.

It needs mediamtx and mosquitto.
"""

import argparse
import json
import statistics
import tempfile
from collections import Counter
from pathlib import Path

from benchmarks.timing import row
from tests.support.chaos import Chaos
from tests.support.chaos_plan import judge, plan

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--minutes", type=float, default=60)
parser.add_argument("--seed", type=int, default=1)
parser.add_argument("--folder", type=Path, help="a new one, to keep the logs in")
arguments = parser.parse_args()
seconds = 60 * arguments.minutes

with tempfile.TemporaryDirectory() as temporary:
    (folder := (arguments.folder or Path(temporary)).absolute()).mkdir(exist_ok=True)
    chaos = Chaos(folder)
    try:
        chaos.run(plan(arguments.seed, seconds, restarts_until=seconds / 3), seconds)
    finally:
        (folder / "record.json").write_text(
            json.dumps([chaos.spells, chaos.arrivals, chaos.memory])
        )

verdicts, lost = list(judge(chaos.spells, chaos.arrivals)), chaos.lost_alarms()
missed = [own for own in verdicts if own[2] == "missed"]
delays = [own[3] for own in verdicts if own[2] == "alarm"]
print("Fires and breakages:", dict(Counter(spell.kind for spell in chaos.spells)))
print("Fires at working outputs:", dict(Counter(own[2] for own in verdicts)))
print(
    f"Alarms took {statistics.median(delays):.1f} s in the median, and at most {max(delays):.1f}."
)
print("Alarms lost:", len(lost), *lost, *missed, sep="\n" if lost or missed else " ")
row("from minute", "MB", "threads", "open files")
for part in range(4, 12):  # The last restart is in the first third.
    own = [sizes for at, *sizes in chaos.memory if part <= 12 * at / seconds < part + 1]
    resident, threads, files = map(statistics.median_low, zip(*own, strict=True))
    row(round(part * arguments.minutes / 12), resident // 10**6, threads, files)
raise SystemExit(bool(missed or lost))
