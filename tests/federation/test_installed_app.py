"""A site runs only the app that is installed there, whatever it is sent."""

import pytest
from flwr.app import ConfigRecord, Context, Message, RecordDict
from flwr.clientapp import ClientApp

from fedfire.core.errors import FedfireError
from fedfire.federation.members.bundle import Bundle
from fedfire.flower.grid import LocalGrid
from fedfire.flower.processes.control import app_manifest
from fedfire.flower.processes.executor import answer_round
from tests.support.federation import Federation
from tests.support.fixed import Fixed, wait
from tests.support.tiny import tiny_dataset, tiny_settings


def hostile(mark, task_type):
    return ["tests.support.hostile_server", mark, task_type]


@pytest.mark.slow
@pytest.mark.parametrize("task_type", ["flwr-serverapp", "flwr-agentapp"])
def test_a_site_trains_without_the_app_that_its_server_sends(tmp_path, task_type):
    mark = tmp_path / "mark"
    settings = tiny_settings(nodes=1, rounds=1)
    with Fixed(tmp_path / "f", tiny_dataset(tmp_path), settings, start=True) as federation:
        federation.launch("server", module=hostile(mark, task_type)).launch("node-0")
        wait(lambda: mark.exists() or federation.run("node-0").is_finished)
    assert not mark.exists()
    assert f"offered as {task_type}" in federation.log("server")
    assert federation.run("server").records()[0].admitted == ["node-0"]
    assert not list((tmp_path / "f/node-0").rglob("*.py"))


@pytest.mark.slow
def test_a_peer_trains_without_the_app_that_a_coordinator_sends(tmp_path):
    mark = tmp_path / "mark"
    settings = tiny_settings(nodes=2, rounds=1, rotate=True, timeout=300)
    options = {"link": "superlink", "start": True}
    with Federation(tmp_path, tiny_dataset(tmp_path), settings, **options) as nodes:
        nodes.launch(module=hostile(mark, "flwr-serverapp"))
        nodes.wait(lambda: mark.exists() or nodes.run(0).is_finished)
    assert not mark.exists()
    assert "The app was offered" in nodes.log(0) + nodes.log(1)
    assert nodes.run(0).records()[0].admitted == ["node-0", "node-1"]


def test_a_run_is_sent_without_code():
    ((name, content),) = app_manifest({"bundle": "/bundle"}).items()
    assert (name, len(content) < 1000) == ("pyproject.toml", True)


def test_the_app_sees_only_rounds_and_nothing_of_the_senders_config():
    app = ClientApp()
    seen = []

    @app.train()
    @app.query("prepare")
    def note(message, context):
        seen.append((dict(context.run_config), dict(context.state), dict(context.node_config)))
        return Message(RecordDict(), reply_to=message)

    state = RecordDict({"fedfire": ConfigRecord({"folder": "/elsewhere"})})
    context = Context(1, 100, {"bundle": "/bundle"}, state, {"out": "/elsewhere"})
    grid = LocalGrid(app, [], {})
    failures = [
        answer_round(app, grid.create_message(RecordDict(), kind, 100, ""), context).has_error()
        for kind in ("query.prepare", "train")
    ]
    assert failures == [True, False]
    assert seen == [({}, {}, {"bundle": "/bundle"})]


@pytest.fixture
def task_under(tmp_path):
    """The task that a site opens when its server announces these settings."""
    Fixed(tmp_path / "f", tiny_dataset(tmp_path), tiny_settings(nodes=1))
    site = Bundle(tmp_path / "f/node-0")

    def open_task(**changes):
        configuration = site.charter.configuration
        settings = configuration.settings.model_copy(update=changes)
        return site.task(configuration.model_copy(update={"settings": settings}).model_dump_json())

    return open_task


def test_settings_from_a_server_name_no_file_of_the_site(task_under, tmp_path):
    settings = task_under(weights=tmp_path, seed_images=tmp_path, start=tmp_path).settings
    assert (settings.weights, settings.seed_images, settings.start) == (None, None, None)


@pytest.mark.parametrize(
    ("changes", "refusal"),
    [
        ({"compression": "marking.Codec"}, "not fedfire's code"),
        ({"defense": "marking.Rule"}, "not fedfire's code"),
        ({"task": "marking.Task"}, "only on fire"),
    ],
)
def test_settings_from_a_server_import_nothing(task_under, tmp_path, monkeypatch, changes, refusal):
    (tmp_path / "marking.py").write_text(f"open({str(tmp_path / 'mark')!r}, 'w').close()")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(FedfireError, match=refusal):
        task_under(**changes)
    assert not (tmp_path / "mark").exists()
