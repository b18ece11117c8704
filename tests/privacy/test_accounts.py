"""Each unit has a budget of its own. Costs are measured on what is released, not in the ledger."""

import math

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from fedfire.privacy.accounting import Budget
from fedfire.privacy.ledger import PrivacyLedger
from tests.support.privacy import contributions, lengths_in_next_release, unit, without_noise

BUDGET = Budget(epsilon=4, rounds=4)


@pytest.fixture
def ledger(tmp_path, monkeypatch):
    without_noise(monkeypatch)
    ledger = PrivacyLedger(tmp_path / "ledger")
    ledger.set_budget(BUDGET)
    return ledger


@pytest.mark.filterwarnings("ignore::RuntimeWarning", "ignore:Optimal order")
def test_opacus_finds_each_units_own_epsilon_in_what_was_released(ledger):
    from opacus.accountants import PRVAccountant

    lengths = [5, 0.8, 0.3]  # The first is clipped, and then drops out.
    units = [unit(number) for number in range(3)]
    oracles = [PRVAccountant() for _ in units]
    for round in range(7):
        release = ledger.release(bytes([round]), contributions(units, np.diag(lengths)))
        for oracle, moved in zip(oracles, release.values.tolist(), strict=True):
            if moved:
                oracle.history.append((release.deviation / moved, 1.0, 1))

    assert [len(oracle.history) for oracle in oracles] == [4, 7, 7]
    for oracle, spent in zip(oracles, ledger.spent_by(units), strict=True):
        assert spent == pytest.approx(oracle.get_epsilon(1e-5, eps_error=0.01) - 0.01, abs=0.011)
    assert ledger.spent_by(units)[0] == 4


@given(st.integers(0, 2**32))
@settings(max_examples=10, suppress_health_check=[HealthCheck.function_scoped_fixture])
def test_no_unit_is_over_its_budget_however_its_parts_come_and_go(ledger, seed):
    """Unit n has the keys from 3n to 3n + 2, and all that it adds lies along axis n."""
    ledger.path.unlink()
    ledger.set_budget(BUDGET)
    random = np.random.default_rng(seed)
    arrivals = random.integers(0, 12, 5)
    costs = np.zeros(5)
    for round in range(25):
        parts = [unit(-1)]
        vectors = [np.zeros(5)]
        for number, arrival in enumerate(arrivals):
            keys = range(3 * number, 3 * number + 3)
            shapes = [[], [keys], [keys[:1], keys[1:]], [[key] for key in keys]]
            shape = shapes[1 if round == arrival else random.integers(4) * (round > arrival)]
            parts += [unit(*part) for part in shape]
            vectors += [random.uniform(0, 2) * np.eye(5)[number] for _ in shape]
        release = ledger.release(bytes([round]), contributions(parts, vectors))
        costs += (release.values / release.deviation) ** 2
    assert BUDGET.mu**2 / 2 < costs.max() <= BUDGET.mu**2 * (1 + 1e-6)


def test_a_spent_unit_drops_out_for_good_and_a_new_one_brings_its_own(ledger):
    old = unit(1)
    new = unit(2)
    assert [lengths_in_next_release(ledger, [old]) for _ in range(5)] == [[1]] * 4 + [[0]]
    assert lengths_in_next_release(ledger, [new]) == [1]
    assert lengths_in_next_release(ledger, [unit(1, 3), new]) == [0, 1]
    assert lengths_in_next_release(ledger, [unit(3)]) == [0]
    assert ledger.count([old, new]) == (1, 1)


def test_units_that_merge_pay_for_having_been_in_the_same_sums(ledger):
    ledger.set_budget(Budget(epsilon=4, rounds=10))
    first = sum(lengths_in_next_release(ledger, [unit(1), unit(2)]))
    later = [lengths_in_next_release(ledger, [unit(1, 2)])[0] for _ in range(8)]
    assert (first, later) == (2, [1] * 6 + [0] * 2)
    assert first**2 + sum(later) == 10
    assert lengths_in_next_release(ledger, [unit(1), unit(2)]) == [0, 0]


def test_a_larger_budget_counts_what_was_spent_and_more_rounds_add_nothing(ledger):
    for _ in range(4):
        lengths_in_next_release(ledger, [unit(1)])
    for unhelpful in (BUDGET, Budget(epsilon=4, rounds=1000), Budget(epsilon=1)):
        ledger.set_budget(unhelpful)
        assert lengths_in_next_release(ledger, [unit(1)]) == [0]
        assert ledger.spending().epsilon == 4
    ledger.set_budget(Budget(epsilon=8, rounds=3))
    assert ledger.spent_by([unit(1)]) == [4]
    assert lengths_in_next_release(ledger, [unit(1)]) == [1]


def test_the_noise_and_the_stated_spending_are_the_same_for_any_units(ledger, tmp_path):
    empty = PrivacyLedger(tmp_path / "empty")
    empty.set_budget(BUDGET)
    nothing = contributions([], [[0]])
    for round in range(130):
        busy = ledger.release(bytes([round]), contributions([unit(round // 9)], [[1]]))
        idle = empty.release(bytes([round]), nothing)
        assert (busy.deviation, busy.pace) == (idle.deviation, idle.pace)
        assert ledger.spending() == empty.spending()
    assert idle.deviation == pytest.approx(BUDGET.noise_multiplier * math.sqrt(30))


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_unit_without_a_finite_vector_adds_nothing(ledger, value):
    release = ledger.release(b"1", contributions([unit(1), unit(2)], [[value, 1], [0, 0.5]]))
    assert release.values.tolist() == [0, 0.5]
