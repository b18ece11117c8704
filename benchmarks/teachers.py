"""The weight that ``evidence`` gives a site with much to teach, one among five, on a trained model.

A fair weight is 0.2. Hard negatives are the validation images without fire that the model takes
most for fire. Their site has nothing else, and borrows public fires.
"""

import argparse
from collections.abc import Mapping
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from benchmarks.timing import row
from fedfire.core.arrays import Vector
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
from fedfire.training.tasks.fire import FireTask

SITE_IMAGES = 220
PUBLIC_IMAGES = 200
HARD_NEGATIVES = 30
ROUNDS = 20
TEACHER = "node-4"


class Federation:
    """Four ordinary sites that have trained a model, and wait for a fifth."""

    def __init__(self, task: FireTask) -> None:
        self.task = task
        data = task.partition(0)
        order = stream(task.settings.seed, "sites").permutation(len(data.training))
        ends = [SITE_IMAGES * sites for sites in range(1, 5)]
        *shares, public, rest = np.split(order, [*ends, ends[-1] + PUBLIC_IMAGES])

        self.sites = {
            f"node-{number}": part(data.training, rows) for number, rows in enumerate(shares)
        }
        self.public = part(data.training, public)
        self.large = part(data.training, rest[: 10 * SITE_IMAGES])
        state, _ = self.train(task.initial_weights(), self.sites, "fedavg")
        self.start = state.weights

        calm = part(data.validation, data.validation.labels == NO_FIRE)
        hardest_first = np.argsort(-task.network.fire(self.start, calm.plain))
        hard = part(calm, hardest_first[:HARD_NEGATIVES])
        views = self.large.features.shape[1]
        self.hard = Examples(hard.features.repeat(views, 1), hard.labels)

    def train(
        self, weights: Vector, sites: Mapping[str, Examples], defense: str
    ) -> tuple[State, float]:
        """The last state, and the teacher's mean weight."""
        task = self.task
        network = task.network
        reference = ReferenceSet.of(network, task.reference)
        aggregator = Aggregator(create_defense(defense), 0, reference)
        pools = [block.pool for block in task.backbone.info.blocks for _ in range(block.size)]
        samplers = {
            name: Sampler(examples, self.public, pools, task.settings)
            for name, examples in sites.items()
        }
        residuals = {name: np.zeros_like(weights) for name in sites}

        def update(name: str, state: State) -> Vector:
            random = stream(task.settings.seed, name, state.round)
            draw_epoch = partial(samplers[name].epoch, random)
            trained = train_locally(network, state.weights, draw_epoch, task.settings, random)
            owed = (state.weights - trained.weights + residuals[name]).astype(np.float32)
            sent = task.codec.decode(task.codec.encode(owed, network.layout), network.layout)
            if task.codec.error_feedback:
                residuals[name] = owed - sent
            return sent

        state = State.initial(weights)
        teacher_weights = []
        for _ in range(ROUNDS):
            names = sorted(sites.keys() - state.evicted.keys())
            updates = np.stack([update(name, state) for name in names])
            state, record = aggregator.conclude(state, Admission(names, updates, {}))
            teacher_weights.append(record.weights.get(TEACHER, 0))
        return state, float(np.mean(teacher_weights))

    def teach(self, teacher: Examples) -> tuple[float, float, int]:
        """Its weight, the mean score of the hard negatives afterwards, and the evictions."""
        state, weight = self.train(self.start, self.sites | {TEACHER: teacher}, "evidence")
        score = self.task.network.fire(state.weights, self.hard.plain).mean()
        return weight, float(score), len(state.evicted)


def part(examples: Examples, rows: NDArray[np.integer | np.bool_]) -> Examples:
    return Examples(examples.features[rows], examples.labels[rows])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", type=Path)
    parser.add_argument("--weights", type=Path)
    parser.add_argument("--compression", default="float32")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    arguments = parser.parse_args()

    row("seed", "site", "its weight", "score of the hard negatives", "evicted")
    for seed in arguments.seeds:
        settings = experiment(
            nodes=1, seed=seed, weights=arguments.weights, compression=arguments.compression
        )
        task = create_task(settings, dataset=arguments.dataset)
        assert isinstance(task, FireTask)
        federation = Federation(task)
        teachers = {
            "a few hard negatives": federation.hard,
            "many of them": part(federation.hard, np.arange(SITE_IMAGES) % HARD_NEGATIVES),
            "ten times the data": federation.large,
        }
        for name, teacher in teachers.items():
            row(seed, name, *federation.teach(teacher))


if __name__ == "__main__":
    with one_thread():
        main()
