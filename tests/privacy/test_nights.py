"""Private sites go on learning, night after night."""

import copy
import shutil

import numpy as np

from benchmarks.nights.federation import PrivateFederation
from fedfire.model.heads.examples import FIRE, NO_FIRE, Examples
from fedfire.training.tasks import create_task
from fedfire.training.tasks.base import LocalData
from tests.support.tiny import tiny_dataset, tiny_settings

SITES = ("mill", "depot")


def false_alarms(features):
    """Each is a unit of its own, which keeps its account as more are added."""
    training = Examples(np.array(features)[:, None], np.full(len(features), NO_FIRE))
    return dict.fromkeys(SITES, LocalData(training, training))


def test_after_thirty_nights_new_verdicts_still_teach_and_no_unit_is_over_its_budget(
    tmp_path, monkeypatch
):
    def seed_noise():
        random = np.random.default_rng(0)
        monkeypatch.setattr("fedfire.privacy.ledger.gaussian", lambda _, n: random.normal(size=n))

    settings = tiny_settings(nodes=2, hidden=8, max_rounds=3)
    task = create_task(settings, dataset=tiny_dataset(tmp_path))
    *usual, novel = task.reference.plain[task.reference.labels == FIRE]
    federation = PrivateFederation(task, tmp_path / "sites")
    verdicts = []
    seed_noise()
    for night in range(30):
        verdicts.append(usual[night % len(usual)])
        federation.run_campaign(false_alarms(verdicts))

    epsilons = federation.ledger("mill").spent_by(false_alarms(verdicts)["mill"].units)
    assert 0 < epsilons[-1] < epsilons[0] <= max(epsilons) <= 4

    def score_after_a_night_with(name, new_verdicts):
        """From the same ledgers and model, and with the same noise."""
        branch = PrivateFederation(task, shutil.copytree(tmp_path / "sites", tmp_path / name))
        branch.state = copy.deepcopy(federation.state)
        seed_noise()
        branch.run_campaign(false_alarms(verdicts + new_verdicts))
        return task.network.fire(branch.state.weights, novel[None])[0]

    assert score_after_a_night_with("new", [novel] * 5) < score_after_a_night_with("none", [])
