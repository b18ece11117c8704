import shutil

import numpy as np
import pytest

from fedfire.attacks.labels import LabelFlip
from fedfire.compression import CODECS
from fedfire.core.errors import FedfireError
from fedfire.data.dataset.prepare import prepare
from fedfire.defenses import RULES
from fedfire.model.heads.examples import FIRE, NO_FIRE, SMOKE
from fedfire.training.runs.export import open_detector, open_trained
from fedfire.training.settings.experiment import experiment
from fedfire.training.simulation.run import simulate
from fedfire.training.tasks import create_task
from tests.support.federation import Federation
from tests.support.superlink import local_flower
from tests.support.tiny import tiny_settings
from tests.support.two_stage import (
    small_backbone,
    smoky_dataset,
    two_stage_run,
    two_stage_settings,
)


@pytest.fixture
def dataset(once):
    return smoky_dataset(once)


@pytest.fixture
def settings(once, weights):
    return lambda **changes: two_stage_settings(small_backbone(once, weights), **changes)


@pytest.mark.slow
@pytest.mark.parametrize(
    "changes",
    [
        *({"compression": name} for name in CODECS.names),
        *({"defense": name, "nodes": 5} for name in RULES.names),
        *({"partition": name} for name in ("label-skew", "dirichlet", "source", "extreme")),
        {"fireless": 1, "seed-examples": 12},
        {"attack": "adaptive"},
    ],
    ids=str,
)
def test_both_heads_learn_with_every_codec_defense_and_partition(
    dataset, settings, changes, tmp_path
):
    simulate(dataset, tmp_path, settings(**changes))
    task, weights = open_trained(tmp_path)
    before, after = map(task.network.layout.split, (task.initial_weights(), weights))
    assert all((before[name] != after[name]).any() for name in ("hidden.weight", "verifier.weight"))


def test_smoke_changes_nothing_for_a_recipe_that_knows_only_fire(dataset, tmp_path):
    without = shutil.copytree(
        dataset / "scenes", tmp_path / "scenes", ignore=shutil.ignore_patterns("smoke")
    )
    prepare([without], tmp_path / "without")
    one, other = (
        simulate(data, tmp_path / name, tiny_settings(rounds=1))
        for name, data in (("one", dataset), ("other", tmp_path / "without"))
    )
    assert one == other
    assert "smoke" not in (tmp_path / "one/config.json").read_text().replace(str(tmp_path), "")


def test_flipped_labels_exchange_fire_and_no_fire(dataset, settings):
    classes = create_task(settings(), dataset=dataset).opposed_classes
    flipped = LabelFlip().relabel(np.array([NO_FIRE, FIRE, SMOKE]), classes)
    assert flipped.tolist() == [FIRE, NO_FIRE, NO_FIRE]


def test_the_detector_has_the_runs_thresholds(once, weights, settings):
    info = open_detector(two_stage_run(once, weights)).info
    assert (info.threshold, info.smoke_threshold) == (
        settings().threshold,
        settings().smoke_threshold,
    )
    with pytest.raises(FedfireError, match="two-stage"):
        experiment(smoke_threshold=0.5)


@pytest.mark.slow
def test_peers_end_with_the_simulations_model(dataset, settings, tmp_path):
    chosen = settings(compression="compact", participation="quorum")
    expected = simulate(dataset, tmp_path / "run", chosen)
    with Federation(tmp_path, dataset, chosen) as federation:
        federation.launch().command("start")
        summary = federation.summary()
    assert (summary.model_sha256, summary.smoke) == (expected.model_sha256, expected.smoke)


@pytest.mark.slow
def test_flwr_run_ends_with_the_simulations_model(
    flower_app, dataset, settings, tmp_path_factory, tmp_path
):
    expected = simulate(dataset, tmp_path / "simulate", settings())
    same = {"preset": "two-stage", "weights": settings().weights, "nodes": 3, "rounds": 3}
    with local_flower(tmp_path_factory.mktemp("home")) as flwr_run:
        log = flwr_run(flower_app, dataset=dataset, out=tmp_path / "flwr", hidden=16, **same)
    assert expected.model_sha256 in log
