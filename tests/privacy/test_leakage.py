import numpy as np
import pytest
from scipy import stats

from fedfire.core.errors import FedfireError
from fedfire.privacy.inference import recovery_likeness, true_positive_rate
from fedfire.suites.jobs import jobs_for
from fedfire.suites.suite import Suite
from fedfire.training.settings.experiment import experiment
from tests.support.tasks import write_task


@pytest.fixture
def attack(tmp_path):
    datasets = {"har": write_task(tmp_path, "har", 1200)}

    def figures(inference, **changes):
        usual = {"task": "har", "nodes": 3, "hidden": 32, "rounds": 4, "partition": "iid"}
        (job,) = jobs_for([experiment(usual, changes)], datasets, tmp_path)
        assert job.attacked_by(inference).file != job.file
        return job.attacked_by(inference).run().figures

    return figures


def test_canaries_are_found_without_a_budget_and_hardly_with_one(attack):
    plain, private = (attack("canaries", nodes=12, epsilon=epsilon) for epsilon in ("none", 1))
    assert "bound" not in plain
    assert private["bound"] == pytest.approx(0.02, abs=0.001)
    assert private["true-positives"] < 0.15 < plain["true-positives"]


@pytest.mark.parametrize("inference", ["membership", "embedding"])
def test_real_examples_are_found_without_a_budget(attack, inference):
    assert attack(inference, nodes=12)["true-positives"] > 0.1


def test_sites_of_one_example_are_too_small_to_attack(attack):
    with pytest.raises(FedfireError, match="too few examples"):
        attack("membership", examples=3, rounds=1)


def test_an_input_is_recovered_from_among_public_ones():
    random = np.random.default_rng(0)
    public, candidates = random.normal(size=(2, 20, 300)).astype(np.float32)
    updates = random.normal(size=(3, 2, 21)) @ np.vstack([public, candidates[7]])
    likeness = recovery_likeness(updates, public, candidates)
    assert likeness[7] == pytest.approx(1, abs=1e-4)
    assert np.delete(likeness, 7).max() < 0.3


def test_an_input_is_recovered_although_the_public_ones_span_every_direction():
    random = np.random.default_rng(0)
    public = random.normal(size=(400, 300)).astype(np.float32)
    candidates = random.normal(size=(20, 300)).astype(np.float32)
    rehearsed = random.normal(0, 0.05, (3, 2, 400)) @ public
    updates = rehearsed + random.normal(size=(3, 2, 1)) * candidates[7]
    likeness = recovery_likeness(updates, public, candidates)
    assert likeness[7] > 0.5
    assert np.delete(likeness, 7).max() < 0.3


def test_the_figure_is_that_of_two_normal_curves():
    members, others = np.random.default_rng(0).normal([[2], [0]], size=(2, 200_000))
    expected = stats.norm.sf(stats.norm.isf(0.01) - 2)
    assert true_positive_rate(members, others) == pytest.approx(expected, abs=0.01)


def test_an_unknown_inference_is_named():
    with pytest.raises(FedfireError, match="did you mean 'canaries'"):
        Suite(title="", grid={"inference": "Canary"}).cells({})
