"""The defenses under attack, in points of test accuracy against FedAvg among the honest alone."""

from statistics import fmean

from benchmarks.sweep import Sweep, accuracies, mean_accuracy, row
from fedfire.attacks import ATTACKS

sweep, parts = Sweep.from_arguments(__doc__, seeds=[0, 1, 2])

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
    pairs = zip(accuracies(runs), accuracies(sweep.run(alone)), strict=True)
    changes = [100 * (ours - yardstick) for ours, yardstick in pairs]
    rounds = sorted({n for run in runs for node, n in run.evicted.items() if node in run.attackers})
    caught = sum(bool(run.attackers) and set(run.attackers) <= run.evicted.keys() for run in runs)
    wronged = sum(node not in run.attackers for run in runs for node in run.evicted)
    return (
        f"{fmean(changes):+.1f} ({min(changes):+.1f})"
        + f", {caught} out by {rounds[-1] if rounds else 0}" * bool(caught)
        + f", {wronged} HONEST EVICTED" * bool(wronged)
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
    gradient = {"preset": "paper", "algorithm": "gradient", "defense": "safeguard"}
    stealth = [f"stealth-flip:alpha={alpha}" for alpha in (0.8, 0.65, 0.5, 0.3, 0.2)]
    row("attack", "eviction round by seed", "honest nodes evicted")
    for attack in ["sign-flip", "scaling", "noise", "local-ipm", *stealth]:
        runs = sweep.run({**gradient, "attack": attack, "rounds": 30})
        rounds = " ".join(str(run.evicted.get("node-3", "never")) for run in runs)
        row(attack, rounds, sum(len(run.evicted.keys() - {"node-3"}) for run in runs))
    for partition in PARTITIONS:
        runs = sweep.run({**gradient, "partition": partition, "rounds": 100})
        row(
            f"none, {partition}",
            mean_accuracy(runs),
            " ".join(str(len(run.evicted)) for run in runs),
        )


TABLES = {
    table.__name__: table
    for table in (attacks, conditions, long_runs, long_conditions, thirty, safeguard)
}
for part in parts or TABLES:
    TABLES[part]()
