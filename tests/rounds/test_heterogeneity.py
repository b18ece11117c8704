from itertools import combinations

import numpy as np
import pytest

from fedfire.rounds.heterogeneity import heterogeneity, resample


def test_it_is_the_mean_squared_difference_over_pairs():
    sequences = np.random.default_rng(0).random((6, 20))
    pairs = [((a - b) ** 2).mean() for a, b in combinations(sequences, 2)]
    assert heterogeneity(sequences.tolist()) == pytest.approx(np.mean(pairs))


def test_the_same_course_in_more_steps_is_no_difference():
    courses = [resample(np.linspace(3, 5, steps).tolist()) for steps in (2, 7, 300)]
    assert heterogeneity(courses) == pytest.approx(0, abs=1e-9)


def test_a_forgers_copy_of_an_honest_sequence_changes_nothing():
    sequences = np.random.default_rng(0).random((4, 20)).tolist()
    assert heterogeneity(sequences + 3 * sequences[:1]) == heterogeneity(sequences)
