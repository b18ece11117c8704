"""On real images. Set FEDFIRE_TEST_CORPUS to the seven sources, and FEDFIRE_TEST_WEIGHTS."""

import os
from pathlib import Path

import pytest

from fedfire.config import experiment
from fedfire.data.prepare import prepare
from fedfire.experiments.simulation import simulate

CORPUS, WEIGHTS = os.environ.get("FEDFIRE_TEST_CORPUS"), os.environ.get("FEDFIRE_TEST_WEIGHTS")

pytestmark = pytest.mark.skipif(not (CORPUS and WEIGHTS), reason="needs the real corpus")


@pytest.fixture(scope="module")
def train(tmp_path_factory):
    prepare([Path(CORPUS)], dataset := tmp_path_factory.mktemp("corpus"))

    def run(**changes):
        settings = experiment({"weights": WEIGHTS, "rounds": 20}, changes)
        return simulate(dataset, tmp_path_factory.mktemp("run"), settings)

    return run


@pytest.mark.parametrize(
    "changes", [{}, {"compression": "compact"}, {"fireless": 2}, {"partition": "extreme"}]
)
def test_honest_federations_learn_and_lose_nobody(train, changes):
    summary = train(**changes)
    assert summary.test.balanced_accuracy > 0.9
    assert summary.evicted == {}


@pytest.mark.parametrize("attack", ["hide-fire", "label-flip", "scaling", "ipm"])
def test_gross_attackers_are_evicted_within_five_rounds(train, attack):
    evicted = train(attack=attack, attack_from=4, rounds=8, partition="label-skew").evicted
    assert list(evicted) == ["node-3"]


def test_evidence_beats_the_mean_under_the_adaptive_attack(train):
    defended = train(attack="adaptive:strength=2").test.balanced_accuracy
    assert (
        defended
        > train(attack="adaptive:strength=2", defense="fedavg").test.balanced_accuracy + 0.01
    )
