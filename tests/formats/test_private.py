"""A budget that release 0.2.0 stored stays spent."""

import shutil

import numpy as np

from fedfire.federation.members.bundle import Bundle
from tests.support.tiny import RELEASED


def test_the_last_round_is_left_and_no_other(tmp_path):
    bundle = Bundle(shutil.copytree(RELEASED.with_name("0.2.0") / "private/node-0", tmp_path / "n"))
    ledger, summary = bundle.privacy_ledger, bundle.campaign_folder(1).summary()
    assert 3 < summary.privacy.epsilon == ledger.spending().epsilon < 4
    ledger.release(b"third", lambda: np.zeros(3))
    assert (ledger.spending().epsilon, ledger.can_answer(b"fourth")) == (4, False)
