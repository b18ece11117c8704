"""What is imported, and on whose word."""

import sys

import pytest

import fedfire as library
from client_app.app import app as client_app
from fedfire.core import plugins
from fedfire.core.errors import FedfireError
from fedfire.flower.folder_campaign import train_in_folder
from fedfire.flower.grid import LocalGrid
from fedfire.training.runs.fine_tuning import resolve_settings
from fedfire.training.runs.folder import RunFolder
from fedfire.training.settings.experiment import Experiment
from fedfire.training.tasks import create_task
from tests.support.federation import Federation
from tests.support.fixed import Fixed
from tests.support.tiny import tiny_dataset, tiny_settings


@pytest.mark.parametrize("key", ["defense", "compression", "attack", "task"])
def test_settings_in_a_message_or_a_file_import_nothing(example, key):
    given = {key: "fedfire_example.Anything", "attackers": int(key == "attack")}
    settings = Experiment.model_validate(given)
    with pytest.raises(FedfireError, match=r"FEDFIRE_PLUGINS=fedfire_example\.Anything"):
        settings.load_plugins()
    assert "fedfire_example" not in sys.modules


@pytest.mark.parametrize("defense", ["hybrid:pool=median/fedfire_example.reputation", "reputation"])
def test_nor_can_they_name_an_entry_point_or_hide_a_class_in_a_pool(example, defense):
    with pytest.raises(FedfireError, match="Unknown defense"):
        Experiment.model_validate({"defense": defense})
    assert "fedfire_example" not in sys.modules


@pytest.mark.parametrize(
    ("listed", "is_loaded"),
    [
        ("fedfire_example", True),
        ("other, fedfire_example.Reputation", True),
        ("fedfire", False),
        ("fedfire_example.Rep", False),
        ("fedfire_example.Reverse", False),
    ],
)
def test_an_operator_allows_a_class_or_its_package(example, monkeypatch, listed, is_loaded):
    monkeypatch.setenv("FEDFIRE_PLUGINS", listed)
    settings = Experiment.model_validate({"defense": "arc+fedfire_example.Reputation:fading=0"})
    if is_loaded:
        settings.load_plugins()
    else:
        with pytest.raises(FedfireError, match="if you trust it"):
            settings.load_plugins()
    assert ("fedfire_example" in sys.modules) == is_loaded


@pytest.mark.parametrize(
    ("given", "complaint"),
    [
        ({"defense": "reputaton"}, "did you mean 'reputation'"),
        ({"task": "tone"}, "did you mean 'tones'"),
        ({"defense": "reputation:fadin=1"}, "did you mean 'fading'"),
        ({"task": "tones:width=wide"}, "width"),
        ({"defense": "nowhere.Rule"}, "install its package"),
        ({"defense": "fedfire_example.reputation"}, "check its spelling"),
        ({"defense": "fedfire_example.Reverse"}, r"subclass of fedfire\.Rule"),
        ({"compression": "os.system"}, r"subclass of fedfire\.Codec"),
        ({"defense": "fedfire.Rule"}, "must define decide"),
        ({"defense": "bucketing+reputation"}, "without memory"),
    ],
)
def test_a_mistake_is_named(example, given, complaint):
    with pytest.raises(FedfireError, match=complaint):
        resolve_settings(given)


def test_a_remote_node_refuses_the_codec_that_its_server_names(example, tmp_path, monkeypatch):
    scenes = str(tiny_dataset(tmp_path).with_name("scenes"))
    task = create_task(tiny_settings(nodes=1, rounds=1, compression="float16"))
    monkeypatch.setenv("FEDFIRE_PLUGINS", "fedfire_example")
    assert task.codec  # The server's operator has allowed it.

    def train(name):
        grid = LocalGrid(client_app, [{"data": scenes}], {})
        return train_in_folder(grid, task, RunFolder(tmp_path / name), is_simulated=False)

    assert train("allowed").rounds == 1
    monkeypatch.delenv("FEDFIRE_PLUGINS")
    with pytest.raises(FedfireError, match="FEDFIRE_PLUGINS"):
        train("refused")


@pytest.mark.slow
def test_real_nodes_run_a_rule_only_once_their_operators_allow_it(example, tmp_path, monkeypatch):
    changes = {"defense": "reputation", "compression": "float16", "nodes": 2, "rounds": 2}
    dataset = tiny_dataset(tmp_path)
    settings = resolve_settings(tiny_settings(**changes).model_dump(by_alias=True))
    with Fixed(tmp_path / "fixed", dataset, settings) as fixed:
        assert fixed.launch("server").processes["server"].wait(120) == 1
        assert "FEDFIRE_PLUGINS" in fixed.log("server")
    with Federation(tmp_path, dataset, settings, start=True) as federation:
        assert federation.launch(0).processes[0].wait(120) == 1
        assert "FEDFIRE_PLUGINS" in federation.log(0)
        assert "Traceback" not in federation.log(0)
        monkeypatch.setenv("FEDFIRE_PLUGINS", "fedfire_example")
        summary = federation.launch().summary()
    expected = library.simulate(dataset, tmp_path / "run", **settings.model_dump(by_alias=True))
    assert summary.model_sha256 == expected.summary.model_sha256


def test_an_entry_point_cannot_take_one_of_our_names(monkeypatch):
    ours = {"task": "har", "defense": "nnm+median", "compression": "int8", "attack": "alie"}
    names = ["har", "nnm", "median", "int8", "alie"]
    monkeypatch.setattr(plugins, "installed", lambda _: dict.fromkeys(names, "other.Class"))
    assert resolve_settings(ours).model_dump(include=set(ours)) == ours
