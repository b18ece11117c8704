"""Every door, with the process killed or the disk failing at each write in turn."""

import errno
import itertools
import os
import shutil
from contextlib import contextmanager, suppress

import pytest

from fedfire.core.errors import FedfireError
from fedfire.federation.members.bundle import Bundle
from fedfire.migrations.bundles import migrate_bundle
from fedfire.migrations.deployments import migrate_deployment
from fedfire.migrations.folders import migrate_cache, migrate_run, migrate_watch_state
from tests.formats.samples import FORMATS

WRITES = ("chmod", "fsync", "mkdir", "rename", "replace", "rmdir", "unlink")


@pytest.fixture(autouse=True)
def without_waiting_for_the_disk(monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda _: None)


class Killed(BaseException):
    pass


@contextmanager
def failing_from(number, failure):
    """That write fails, and so do all later ones: after a kill, nothing is cleaned up."""
    writes = itertools.count()
    failures = []

    def guarded(write):
        def call(target, *arguments, **options):
            is_lock = str(target).endswith(".lock")  # The system frees a dead process's locks.
            is_idle = write.__name__ == "mkdir" and os.path.isdir(target)
            if not is_lock and not is_idle and next(writes) >= number:
                failures.append(write)
                raise failure
            return write(target, *arguments, **options)

        return call

    with pytest.MonkeyPatch.context() as patch:
        for name in WRITES:
            patch.setattr(os, name, guarded(getattr(os, name)))
        yield failures


def open_node(folder):
    migrate_bundle(Bundle(folder))


def open_deployment(folder):
    migrate_deployment(folder / "admin", [folder / "node-0", folder / "node-1"])


# Each with what is left out of its sample, to be quick.
DOORS = {
    "watch": ("0.2.0/watch-state", migrate_watch_state, []),
    "run": ("9761827/unfinished-2", migrate_run, []),
    "node": ("9761827/upgraded/node-0", open_node, ["campaigns"]),
    "deployment": ("efe97e9/deployment/bundles", open_deployment, ["images", "*carry*", "dataset"]),
}


def fresh_copy(door, folder):
    sample, _, left_out = DOORS[door]
    shutil.rmtree(folder, ignore_errors=True)
    shutil.copytree(FORMATS / sample, folder, True, shutil.ignore_patterns(*left_out))
    for path in folder.rglob("*"):
        if not path.is_symlink():
            is_open = path.suffix in (".json", ".safetensors")
            path.chmod(0o700 if path.is_dir() else 0o644 if is_open else 0o600)
    return folder


def files_in(folder):
    """With their modes, and without locks and drafts."""
    return {
        path.relative_to(folder): (path.read_bytes(), path.stat().st_mode)
        for path in folder.rglob("*")
        if path.is_file()
        and not any(
            part.startswith(".") and part != ".migrations"
            for part in path.relative_to(folder).parts
        )
    }


def contents_of(files):
    return {content for content, _ in files.values()}


@pytest.mark.parametrize("failure", [Killed(), OSError(errno.ENOSPC, "No space left")], ids=repr)
@pytest.mark.parametrize(
    "door",
    [
        "watch",
        "run",
        pytest.param("node", marks=pytest.mark.slow),
        pytest.param("deployment", marks=pytest.mark.slow),
    ],
)
def test_nothing_is_lost_and_the_next_start_finishes(tmp_path, door, failure):
    open_it = DOORS[door][1]
    folder = tmp_path / "folder"
    original = files_in(fresh_copy(door, folder))
    open_it(folder)
    migrated = files_in(folder)
    assert migrated != original

    for number in itertools.count():
        fresh_copy(door, folder)
        with failing_from(number, failure) as failures, suppress(Killed, FedfireError):
            open_it(folder)
        if not failures:
            break
        assert contents_of(original) <= contents_of(files_in(folder)), number
        open_it(folder)
        assert files_in(folder) == migrated, number
    assert number > 5


@pytest.mark.parametrize("door", ["watch", "run"])
def test_what_works_as_it_is_starts_on_a_read_only_disk(tmp_path, door, caplog):
    folder = fresh_copy(door, tmp_path / "folder")
    with failing_from(0, OSError(errno.EROFS, "Read-only file system")):
        DOORS[door][1](folder)
    assert "cannot be migrated (Read-only file system), so it is used as it is" in caplog.text


def test_a_read_only_cache_is_passed_over_in_silence(tmp_path, monkeypatch, caplog):
    monkeypatch.setenv("FEDFIRE_CACHE", str(tmp_path))
    with failing_from(0, OSError(errno.EROFS, "Read-only file system")) as failures:
        migrate_cache()
    assert (bool(failures), caplog.text) == (True, "")


def test_a_node_on_a_full_disk_says_so(tmp_path):
    folder = fresh_copy("node", tmp_path / "folder")
    with (
        failing_from(0, OSError(errno.ENOSPC, "No space left on device")),
        pytest.raises(FedfireError, match=r"\(No space left on device\), and nothing is lost;"),
    ):
        open_node(folder)


@pytest.mark.parametrize("door", DOORS)
def test_once_migrated_a_folder_is_not_written_to(tmp_path, door):
    folder = fresh_copy(door, tmp_path / "folder")
    DOORS[door][1](folder)
    with failing_from(0, Killed()) as failures:
        DOORS[door][1](folder)
    assert not failures
