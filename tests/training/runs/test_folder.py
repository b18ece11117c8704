import shutil

import pytest

from fedfire.core.errors import FedfireError
from fedfire.training.runs.folder import RunFolder
from fedfire.training.simulation.run import simulate
from tests.support.folders import contents


@pytest.fixture
def copy(run, tmp_path):
    return shutil.copytree(run, tmp_path / "run")


def test_a_finished_run_is_never_overwritten_by_accident(copy, dataset, settings):
    before = contents(copy)
    assert simulate(dataset, copy, settings(rounds=25)) == RunFolder(copy).summary()
    with pytest.raises(FedfireError, match="differs in seed, rounds"):
        simulate(dataset, copy, settings(seed=1))
    assert contents(copy) == before


def test_overwriting_leaves_nothing_of_the_old_run_and_all_of_the_users(
    copy, dataset, settings, tmp_path
):
    (copy / "notes.txt").write_text("mine")
    for folder in (copy, tmp_path / "fresh"):
        simulate(dataset, folder, settings(seed=1), overwrite=True)
    (copy / "notes.txt").unlink()
    assert contents(copy) == contents(tmp_path / "fresh")


@pytest.mark.parametrize("name", ["thesis.tex", "config.json"])
def test_a_folder_of_other_things_is_left_alone(tmp_path, dataset, settings, name):
    (tmp_path / name).write_text("{}")
    with pytest.raises(FedfireError, match=r"not a run|not fedfire's"):
        simulate(dataset, tmp_path, settings(), overwrite=True)
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [(name, "{}")]


def test_there_is_one_writer_at_a_time(copy, dataset, settings):
    folder = RunFolder(copy)
    with folder.claimed(folder.config()), pytest.raises(FedfireError, match="Another command"):
        simulate(dataset, copy, settings(), overwrite=True)


def test_a_newer_format_is_named(copy):
    summary = copy / "summary.json"
    summary.write_text(summary.read_text().replace('"format": 1', '"format": 2'))
    with pytest.raises(FedfireError, match="upgrade fedfire"):
        RunFolder(copy).summary()
