import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from fedfire.core.errors import FedfireError
from fedfire.privacy import ledger as ledgers
from fedfire.privacy.accounting import Budget
from fedfire.privacy.ledger import PrivacyLedger

BUDGET = Budget(epsilon=4, rounds=3)


@pytest.fixture
def ledger(tmp_path):
    (ledger := PrivacyLedger(tmp_path / "ledger")).set_budget(BUDGET)
    return ledger


def released(ledger, request, value=0.0):
    return PrivacyLedger(ledger.path).release(request, lambda: np.full(20_000, value)).values


def test_the_noise_has_the_size_that_the_budget_needs(ledger):
    values = released(ledger, b"1", 7)
    assert (values.mean(), values.std()) == pytest.approx((7, BUDGET.noise_multiplier), rel=0.03)


def test_a_request_that_comes_again_is_free_and_hides_that_the_examples_changed(ledger):
    first, spent = released(ledger, b"1"), ledger.spending()
    assert (released(ledger, b"1", 100) == first).all()
    assert ledger.spending() == spent


def test_no_two_sums_share_their_noise_even_after_a_backup_is_restored(ledger, tmp_path):
    backup = PrivacyLedger(shutil.copy(ledger.path, tmp_path / "backup"))
    (other := PrivacyLedger(tmp_path / "other")).set_budget(BUDGET)
    noises = [released(ledger, request) for request in (b"1", b"2", b"1")]
    noises += [released(other, b"1"), released(backup, b"1", 1)]
    assert np.abs(np.corrcoef(noises) - np.eye(5)).max() < 0.05


def test_the_budget_ends_after_its_rounds_and_a_larger_one_counts_what_was_spent(ledger):
    spent = [ledger.spending().epsilon]
    for request in (b"1", b"2", b"3"):
        ledger.set_budget(BUDGET)
        released(ledger, request)
        spent.append(ledger.spending().epsilon)
    assert spent == sorted(set(spent))
    assert (spent[0], spent[-1], ledger.spending().rounds_left) == (0, 4, 0)
    assert (ledger.can_answer(b"3"), ledger.can_answer(b"4")) == (True, False)
    for unhelpful in (BUDGET, Budget(epsilon=4, rounds=1000), Budget(epsilon=1)):
        ledger.set_budget(unhelpful)
        with pytest.raises(FedfireError, match="has spent"):
            released(ledger, b"4")
        assert ledger.spending().epsilon == 4
    ledger.set_budget(Budget(epsilon=8, rounds=3))
    assert (ledger.spending().epsilon, ledger.spending().rounds_left) == (4, 2)


def test_requests_at_once_cannot_overdraw_it(ledger):
    with ThreadPoolExecutor(8) as pool:
        calls = [pool.submit(released, ledger, bytes([number])) for number in range(8)]
    assert sum(not call.exception() for call in calls) == 3


def test_nothing_is_released_that_could_not_be_recorded(ledger, monkeypatch):
    def full(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(ledgers, "write_atomically", full)
    with pytest.raises(OSError, match="No space"):
        released(ledger, b"1")


def test_a_damaged_ledger_is_not_taken_for_a_fresh_one(ledger):
    assert ledger.path.stat().st_mode & 0o077 == 0
    ledger.path.write_bytes(damaged := ledger.path.read_bytes().replace(b"cost", b'co"t'))
    for use in (lambda: ledger.set_budget(BUDGET), lambda: released(ledger, b"1")):
        with pytest.raises(FedfireError, match="restore it"):
            use()
    assert ledger.path.read_bytes() == damaged
