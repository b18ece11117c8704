import os
import stat

import pytest

from fedfire.core import storage


@pytest.fixture(autouse=True)
def open_umask():
    before = os.umask(0)
    yield
    os.umask(before)


def modes(folder):
    return {path.name: stat.S_IMODE(path.stat().st_mode) for path in folder.rglob("*")}


def test_what_is_stored_is_closed_to_other_users(tmp_path):
    storage.write_record(tmp_path / "a/b/record", storage.Record())
    storage.touch_private(tmp_path / "c/log")
    with storage.exclusively(tmp_path / "d/e", ""):
        files = dict.fromkeys(["record", "log", ".lock"], 0o600)
        assert modes(tmp_path) == dict.fromkeys("abcde", 0o700) | files


def test_a_result_follows_the_umask(tmp_path):
    os.umask(0o022)
    storage.write_result(tmp_path / "site/report.html", b"")
    assert modes(tmp_path) == {"site": 0o755, "report.html": 0o644}


def test_a_folder_or_a_file_of_the_users_own_is_left_as_it_is(tmp_path):
    (tmp_path / "mine").mkdir(0o755)
    (tmp_path / "mine/log").write_text("kept")
    storage.touch_private(tmp_path / "mine/log")
    assert modes(tmp_path) == {"mine": 0o755, "log": 0o666}
    assert (tmp_path / "mine/log").read_text() == "kept"
