"""The defenses under attack, in points of test accuracy against FedAvg among the honest alone."""

from statistics import fmean

from benchmarks.sweep import Sweep
from benchmarks.timing import row
from fedfire.attacks import ATTACKS

sweep, parts = Sweep.from_arguments(__doc__)

PARTITIONS = ["iid", "label-skew", "source", "extreme"]
EVERY_ATTACK = [name for name in ATTACKS.names if name != "silent"] + ["adaptive:goal=frame"]
LATE = ["hide-fire@8", "label-flip@8", "sign-flip@5-8/alie@9-12/hide-fire@16"]
SOME_ATTACKS = ["hide-fire", "label-flip", "alie", "adaptive"]
CONDITIONS = [{"compression": "top-k"}, {"compression": "compact"}, {"fireless": 2}]


def against_the_honest(attack, **settings):
    """The mean and the worst change, and the rounds in which anyone was evicted."""
    settings = {"rounds": 20, **settings}
    momentum = {"client-momentum": 0.9} if attack == "rop" else {}
    alone = {**settings, **momentum, "defense": "fedavg", "attack": attack and "silent"}
    runs = sweep.run({**settings, "attack": attack})
    pairs = zip(runs, sweep.run(alone), strict=True)
    changes = [100 * (ours["accuracy"] - yardstick["accuracy"]) for ours, yardstick in pairs]
    caught = [run["eviction-round"] for run in runs if run.get("attackers-evicted") == 1]
    wronged = sum(run["honest-evicted"] for run in runs)
    return (
        f"{fmean(changes):+.1f} ({min(changes):+.1f})"
        + f", {len(caught)} out by {max(caught, default=0):g}" * bool(caught)
        + f", {wronged:g} HONEST EVICTED" * bool(wronged)
    )


def attacks(names=EVERY_ATTACK + LATE):
    row("attack", *PARTITIONS)
    for attack in names:
        row(attack, *(against_the_honest(attack, partition=name) for name in PARTITIONS))


def conditions():
    row("condition", "attack", "iid", "extreme")
    for condition in CONDITIONS:
        for attack in SOME_ATTACKS:
            cells = (
                against_the_honest(attack, partition=p, **condition) for p in ("iid", "extreme")
            )
            row(*condition.items(), attack, *cells)


def long_runs():
    row("100 rounds, no attack", *PARTITIONS)
    row("default", *(against_the_honest(None, partition=name, rounds=100) for name in PARTITIONS))


def long_conditions():
    row("100 rounds, no attack", "extreme")
    for condition in CONDITIONS:
        row(
            *condition.items(),
            against_the_honest(None, partition="extreme", rounds=100, **condition),
        )


def thirty():
    row("12 of 30", "evidence", "hybrid")
    for attack in EVERY_ATTACK:
        many = {"nodes": 30, "attackers": 12}
        row(
            attack, *(against_the_honest(attack, defense=d, **many) for d in ("evidence", "hybrid"))
        )


def safeguard():
    gradient = {"preset": "paper", "algorithm": "gradient", "defense": "safeguard", "rounds": 100}
    row("SafeguardSGD, no attack", "honest nodes evicted, by seed")
    for partition in PARTITIONS:
        runs = sweep.run({**gradient, "partition": partition})
        row(partition, " ".join(f"{run['honest-evicted']:g}" for run in runs))


TABLES = {
    table.__name__: table
    for table in (attacks, conditions, long_runs, long_conditions, thirty, safeguard)
}
for part in parts or TABLES:
    TABLES[part]()
