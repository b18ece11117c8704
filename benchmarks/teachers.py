"""The weight that ``evidence`` gives a site with much to teach, one among five, on a trained model.

A fair weight is 0.2. Hard negatives are the validation images without fire that the model takes
most for fire. Their site has nothing else, and borrows public fires.
"""

import argparse
from pathlib import Path

import numpy as np

from benchmarks.timing import row
from fedfire.core.determinism import one_thread, stream
from fedfire.defenses.chain import create_defense
from fedfire.model.heads.examples import NO_FIRE, Examples
from fedfire.model.heads.sampling import Sampler
from fedfire.model.heads.training import train_locally
from fedfire.rounds.admit import Admission
from fedfire.rounds.aggregator import Aggregator, ReferenceSet
from fedfire.rounds.state import State
from fedfire.training.settings.experiment import experiment
from fedfire.training.tasks import create_task

SITE, PUBLIC, HARD, ROUNDS, TEACHER = 220, 200, 30, 20, "node-4"


class Federation:
    """Four ordinary sites that have trained a model, and wait for a fifth."""

    def __init__(self, task):
        self.task, data = task, task.partition(0)
        order = stream(task.settings.seed, "sites").permutation(len(data.training))
        *shares, public, rest = np.split(order, [*range(SITE, 5 * SITE, SITE), 4 * SITE + PUBLIC])
        self.sites = {f"node-{n}": part(data.training, rows) for n, rows in enumerate(shares)}
        self.public, self.large = (
            part(data.training, public),
            part(data.training, rest[: 10 * SITE]),
        )
        self.start = self.train(task.initial_weights(), self.sites, "fedavg")[0].weights
        calm = part(data.validation, data.validation.labels == NO_FIRE)
        hard = part(calm, np.argsort(-task.network.fire(self.start, calm.plain))[:HARD])
        self.hard = Examples(hard.features.repeat(self.large.features.shape[1], 1), hard.labels)

    def train(self, weights, sites, defense, rules=3):
        """The last state, and the teacher's mean weight."""
        task, network, settings = self.task, self.task.network, self.task.settings
        reference = ReferenceSet.of(network, task.reference)
        aggregator = Aggregator(create_defense(defense), 0, reference, rules=rules_of(rules))
        pools = [block.pool for block in task.backbone.info.blocks for _ in range(block.size)]
        samplers = {name: Sampler(own, self.public, pools, settings) for name, own in sites.items()}
        state, shares, owed = State.initial(weights), [], dict.fromkeys(sites, 0)

        def update(name):
            random = stream(settings.seed, name, state.round)
            after = train_locally(
                network, state.weights, lambda: samplers[name].epoch(random), settings, random
            )
            whole = state.weights - after.weights + owed[name]
            sent = task.codec.decode(task.codec.encode(whole, network.layout), network.layout)
            owed[name] = (whole - sent) * task.codec.error_feedback
            return sent

        for _ in range(ROUNDS):
            names = sorted(sites.keys() - state.evicted.keys())
            admission = Admission(names, np.stack([update(name) for name in names]), {})
            state, record = aggregator.conclude(state, admission)
            shares.append(record.weights.get(TEACHER, 0))
        return state, float(np.mean(shares))

    def teach(self, teacher, rules):
        """Its weight, the mean score of the hard negatives afterwards, and the evictions."""
        state, share = self.train(self.start, self.sites | {TEACHER: teacher}, "evidence", rules)
        score = self.task.network.fire(state.weights, self.hard.plain).mean()
        return share, float(score), len(state.evicted)


def part(examples, rows):
    return Examples(examples.features[rows], examples.labels[rows])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", type=Path)
    parser.add_argument("--weights", type=Path)
    parser.add_argument("--compression", default="float32")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--rules", type=int, nargs="+", default=[2, 3])
    given = parser.parse_args()
    row("seed", "site", "rules", "its weight", "score of the hard negatives", "evicted")
    for seed in given.seeds:
        settings = experiment(
            nodes=1, seed=seed, weights=given.weights, compression=given.compression
        )
        federation = Federation(create_task(settings, dataset=given.dataset))
        teachers = {
            "a few hard negatives": federation.hard,
            "many of them": part(federation.hard, np.arange(SITE) % HARD),
            "ten times the data": federation.large,
        }
        for name, teacher in teachers.items():
            for rules in given.rules:
                row(seed, name, rules, *federation.teach(teacher, rules))


if __name__ == "__main__":
    with one_thread():
        main()
