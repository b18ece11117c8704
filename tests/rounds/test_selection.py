from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fedfire.model.heads.metrics import Rates
from fedfire.rounds.selection import is_finished, median_rates, with_validation
from fedfire.rounds.state import Eviction, State
from fedfire.training.settings.experiment import experiment

RATE = st.floats(0, 1)


def rates(recall, false_alarms=0.0):
    return Rates(fire_recall=recall, false_alarm_rate=false_alarms)


@given(st.lists(RATE, min_size=2, max_size=6), RATE)
def test_one_liar_cannot_move_a_rate_beyond_the_honest_ones(honest, lie):
    combined = median_rates([rates(recall) for recall in (*honest, lie)], nodes=5)
    assert min(honest) <= combined.fire_recall <= max(honest)


def test_a_class_that_too_few_nodes_hold_gives_no_score():
    reports = [rates(1), rates(1), rates(None), rates(None), rates(None)]
    assert median_rates(reports, nodes=5).balanced_accuracy is None
    assert median_rates(reports[:2], nodes=2).balanced_accuracy == 1


@pytest.mark.parametrize("nodes", range(2, 8))
def test_one_new_or_absent_node_does_not_switch_selection_off(nodes):
    others = [rates(1)] * (nodes - 1)
    assert median_rates(others, nodes).balanced_accuracy == 1
    assert median_rates([*others, Rates()], nodes).balanced_accuracy == 1


def test_a_federation_that_bears_a_liar_never_selects_by_two_nodes():
    assert median_rates([rates(1), rates(0)], nodes=4).balanced_accuracy is None


def test_an_early_model_does_not_stand_once_an_eviction_leaves_later_ones_unscored():
    state = with_validation(replace(State.initial(np.zeros(1, "f")), round=1), rates(0.6))
    assert with_validation(replace(state, round=2), rates(None), evicts=True).best is None
    convicted = {"node-1": Eviction(round=2, reason="it cheated as coordinator")}
    assert with_validation(replace(state, round=2, evicted=convicted), rates(None)).best is None


def test_one_round_with_too_few_reports_does_not_discard_the_selected_model():
    state = with_validation(replace(State.initial(np.ones(1, "f")), round=1), rates(0.6))
    assert with_validation(replace(state, round=2), rates(None)).best == [1]


def test_the_best_model_is_kept_and_patience_runs_out():
    state = State.initial(np.zeros(1, "f"))
    settings = experiment(patience=3)
    recalls = iter([1, 0.5, 0.8, 0.8, 0.7, 0.6, 0.9])
    while not is_finished(state, settings):
        state = with_validation(state, rates(next(recalls)))
        state = replace(state, round=state.round + 1, weights=state.weights + 1)
    assert (state.round, state.selection.round, state.best) == (6, 2, [2])
    assert not is_finished(state, experiment(patience=3, rounds=7))
