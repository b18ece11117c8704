import tomllib
from pathlib import Path

import pytest

from fedfire.core.errors import FedfireError
from fedfire.training.settings.experiment import KEYS, experiment, read_settings

ROOT = Path(__file__).parents[2]


def test_the_paper_preset_is_the_papers_recipe():
    paper = experiment(preset="paper")
    assert (paper.pooling, paper.hidden, paper.fire_weight, paper.threshold) == (
        "average",
        256,
        2,
        0.4,
    )
    assert (paper.learning_rate, paper.batch_size, paper.local_epochs, paper.max_rounds) == (
        1e-3,
        16,
        2,
        50,
    )
    assert not any((paper.altered_views, paper.collages, paper.balance, paper.weight_decay))


def test_later_layers_win_and_blanks_change_nothing():
    settings = experiment({"preset": "Paper", "Hidden": 8, "seed": 1}, {"seed": "2", "hidden": ""})
    assert (settings.hidden, settings.seed, settings.defense) == (8, 2, "fedavg")


def test_rop_brings_the_momentum_that_it_needs():
    assert (
        experiment(attack="rop").client_momentum,
        experiment(attack="alie").client_momentum,
    ) == (0.9, 0)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"defence": "krum"}, "did you mean 'defense'"),
        ({"defense": "multikrum"}, "did you mean 'multi-krum'"),
        ({"defense": "krum:atackers=2"}, "did you mean 'attackers'"),
        ({"defense": "nnm"}, "only a step"),
        ({"defense": "hybrid:pool=median/safeguard"}, "cannot be in a pool"),
        ({"compression": "top-k:fraction=2"}, "fraction"),
        ({"attack": "alie@9-3"}, "names no rounds"),
        ({"attackers": 2}, "attackers need an attack"),
        ({"attack": "alie", "attackers": 5}, "fewer than the 5 nodes"),
        ({"learning-rate": "abc"}, "learning-rate"),
        ({"learning-rate": "nan"}, "learning-rate"),
        ({"rounds": 0}, "rounds"),
        ({"attack": "backdoor", "task": "har"}, "har has none"),
        ({"rules": 99}, "rules"),
    ],
)
def test_a_mistake_is_named(given, message):
    with pytest.raises(FedfireError, match=message):
        experiment(given)


def test_a_file_from_windows_is_read_with_paths_from_its_own_folder(tmp_path):
    (tmp_path / "run.toml").write_bytes(
        b'\xef\xbb\xbfLocal_Epochs = 3\r\nweights = "W.safetensors"\r\n'
    )
    settings = experiment(read_settings(tmp_path / "run.toml"))
    assert (settings.local_epochs, settings.weights) == (3, tmp_path / "W.safetensors")


def test_flower_and_the_manual_know_every_setting():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    assert set(project["tool"]["flwr"]["app"]["config"]) == {*KEYS, "dataset", "out", "overwrite"}
    manual = (ROOT / "docs/settings.md").read_text()
    assert [key for key in KEYS if f"`{key}`" not in manual] == []
