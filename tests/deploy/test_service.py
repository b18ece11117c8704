"""``fedfire service`` under a scratch root. No service is installed on this machine."""

import os
import shlex
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

from fedfire.deploy.packaging import UNITS
from tests.support.services import program

UNIT = "etc/systemd/system/fedfire-watch.service"
ENABLED = "etc/systemd/system/multi-user.target.wants/fedfire-watch.service"
ENVIRONMENT = "etc/fedfire/service.env"
PASSWORD = 'a "b" $c \\ `d` #e'


@pytest.fixture
def root(tmp_path):
    program("systemctl")
    (tmp_path / "root").mkdir()
    return tmp_path / "root"


@pytest.fixture
def config(tmp_path, monkeypatch):
    monkeypatch.setenv("HALL", PASSWORD)
    folder = tmp_path / "100% my $site"
    folder.mkdir()
    (folder / "site.toml").write_text('[cameras.hall]\nsource = "rtsp://a:${HALL}@127.0.0.1/b"')
    return folder / "site.toml"


@pytest.fixture
def systemctl(root, tmp_path, monkeypatch):
    """A mock of a running systemd. Gives the files with its calls and with the unit's state."""
    (root / "run/systemd/system").mkdir(parents=True)
    calls = tmp_path / "calls"
    state = tmp_path / "state"
    mock = tmp_path / "bin" / "systemctl"
    mock.parent.mkdir()
    mock.write_text(f'#!/bin/sh\n[ "$1" = show ] && exec cat {state}\necho "$@" >>{calls}\n')
    mock.chmod(0o755)
    monkeypatch.setenv("PATH", f"{mock.parent}:{os.environ['PATH']}")
    return calls, state


def settings_in(unit):
    lines = Path(unit).read_text().splitlines()
    return [tuple(line.split("=", 1)) for line in lines if "=" in line and line[0] != "#"]


def test_systemd_accepts_the_unit_of_this_installation(fedfire, root, config):
    status, out, err = fedfire("service", "install", "--config", config, "--root", root)
    assert status == 0, err
    check = [program("systemd-analyze"), "verify", "--man=no", root / UNIT]
    verified = subprocess.run(check, capture_output=True, text=True)
    assert (verified.returncode, verified.stdout) == (0, "")
    assert "fedfire" not in verified.stderr
    assert (root / ENABLED).is_symlink()

    unit = dict(settings_in(root / UNIT))
    command = shlex.split(unit["ExecStart"].replace("%%", "%").replace("$$", "$"))
    assert command == [sys.executable, "-m", "fedfire", "watch", "--config", str(config)]
    assert (unit["User"], unit["OOMPolicy"]) == (str(os.getuid()), "continue")

    # systemd reads double quotes in such a file as a shell does.
    script = f'. {root / ENVIRONMENT}; printf "%s\\n" "$HALL" "$FEDFIRE_CACHE"'
    passed = subprocess.check_output(["/bin/sh", "-c", script], env={}, text=True)
    assert passed.splitlines() == [PASSWORD, os.environ["FEDFIRE_CACHE"]]
    assert (root / ENVIRONMENT).stat().st_mode & 0o777 == 0o600
    assert (config.parent / "site-state/console/setup-code").read_text().strip() in out


def test_installing_again_keeps_the_variables_that_are_not_set_anew(
    fedfire, root, config, monkeypatch
):
    cache = os.environ["FEDFIRE_CACHE"]
    token = f'{PASSWORD}"\nTZ="\\'
    monkeypatch.setenv("HF_TOKEN", token)
    monkeypatch.setenv("HF_ENDPOINT", "http://127.0.0.1:9")
    assert fedfire("service", "install", "--config", config, "--root", root)[0] == 0

    monkeypatch.delenv("HF_TOKEN")
    monkeypatch.delenv("FEDFIRE_CACHE")
    monkeypatch.setenv("XDG_CACHE_HOME", str(root.with_name("cache")))
    monkeypatch.setenv("HF_ENDPOINT", "")
    assert fedfire("service", "install", "--config", config, "--root", root)[0] == 0

    script = f'. {root / ENVIRONMENT}; printf "%s|" "$HF_TOKEN" "$FEDFIRE_CACHE"'
    passed = subprocess.check_output(["/bin/sh", "-c", script], env={}, text=True)
    assert passed == f"{token}|{cache}|"
    assert "HF_ENDPOINT" not in (root / ENVIRONMENT).read_text()


def test_no_watch_waits_for_a_time_server(fedfire, root, config):
    fedfire("service", "install", "--config", config, "--root", root)
    for unit in (root / UNIT, UNITS / "fedfire-watch.service"):
        assert [setting for setting in settings_in(unit) if "time-s" in setting[1]] == []


def test_a_machine_that_watches_does_not_suspend(fedfire, root, config):
    fedfire("service", "install", "--config", config, "--root", root)
    (drop_in,) = (root / "etc/systemd/sleep.conf.d").glob("*.conf")
    assert settings_in(drop_in) == [("AllowSuspend", "no"), ("AllowHibernation", "no")]


def test_another_sites_service_is_replaced_only_after_its_removal(fedfire, root, config):
    other = config.with_name("other.toml")
    other.write_text("")
    for _ in range(2):
        assert fedfire("service", "install", "--config", config, "--root", root)[0] == 0
    assert "service remove" in fedfire("service", "install", "--config", other, "--root", root)[2]
    assert fedfire("service", "remove", "--root", root)[0] == 0
    assert [path for path in root.rglob("*") if not path.is_dir()] == []
    assert fedfire("service", "install", "--config", other, "--root", root)[0] == 0


def test_a_site_that_could_not_start_gets_no_service(fedfire, root, config, monkeypatch):
    monkeypatch.delenv("HALL")
    status, _, err = fedfire("service", "install", "--config", config, "--root", root)
    assert (status, "no HALL" in err, [*root.iterdir()]) == (1, True, [])


@pytest.mark.parametrize(("state", "told"), [("running", "It is running"), ("auto-restart", "why")])
def test_it_is_started_and_a_failure_is_told(fedfire, root, config, systemctl, state, told):
    calls, state_file = systemctl
    state_file.write_text(state)
    status, out, err = fedfire("service", "install", "--config", config, "--root", root)
    assert (status == 0, told in out + err) == (state == "running", True)
    verbs = [line.split()[0] for line in calls.read_text().splitlines()]
    assert verbs == ["daemon-reload", "enable", "restart"]


@pytest.mark.skipif(os.geteuid() != 0, reason="needs root")
def test_under_sudo_it_is_the_service_of_the_files_owner(fedfire, root, monkeypatch):
    nobody = 65534
    monkeypatch.delenv("FEDFIRE_CACHE")
    with TemporaryDirectory() as name:  # Other users cannot reach pytest's folders.
        folder = Path(name)
        monkeypatch.setenv("XDG_CACHE_HOME", str(root.with_name("cache")))
        (folder / "site.toml").write_text("")
        for path in (folder, folder / "site.toml"):
            os.chown(path, nobody, nobody)
        command = ("service", "install", "--config", folder / "site.toml", "--root", root)
        assert fedfire(*command)[0] == 0
        assert {path.stat().st_uid for path in folder.rglob("*")} == {nobody}
    assert ("User", str(nobody)) in settings_in(root / UNIT)
    assert "FEDFIRE_CACHE" not in (root / ENVIRONMENT).read_text()
