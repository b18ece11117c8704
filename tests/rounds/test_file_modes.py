import os

import numpy as np

from fedfire.privacy.accounting import Budget
from fedfire.privacy.ledger import PrivacyLedger
from fedfire.rounds.client_state import ClientStateFile
from tests.support.privacy import contributions, unit


def test_residuals_and_ledgers_are_closed_to_other_users_whatever_the_umask(tmp_path):
    ledger = PrivacyLedger(tmp_path / "site/privacy/ledger")
    before = os.umask(0)
    try:
        ClientStateFile(tmp_path / "node/state").save(1, {}, {"residual": np.ones(2, "f")})
        ledger.set_budget(Budget(epsilon=1))
        ledger.release(b"request", contributions([unit(1)], [[1]]))
    finally:
        os.umask(before)
    assert ledger.path.exists()
    assert [path for path in tmp_path.rglob("*") if path.stat().st_mode & 0o077] == []
