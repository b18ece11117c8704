"""Makes this installation's watch of one site a service of systemd.

The service runs the same Python as the same user, on the same file, state and cache. A site that
joins a federation needs no second one: its watch starts the node.
"""

import grp
import os
import pwd
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import fedfire
from fedfire.core.errors import FedfireError
from fedfire.core.storage import cache_folder
from fedfire.core.toml_config import read_toml

UNIT = "fedfire-watch.service"

_UNIT_FILE = Path("etc/systemd/system", UNIT)
_ENVIRONMENT_FILE = Path("etc/fedfire/service.env")
_SLEEP_FILE = Path("etc/systemd/sleep.conf.d/fedfire.conf")
# A desktop suspends when it is idle, and a laptop when its lid is closed.
_NEVER_SLEEP = "[Sleep]\nAllowSuspend=no\nAllowHibernation=no\n"
_FIRST_LINE = "# Made by `fedfire service install` for "
_PASSED_ON = re.compile(
    r"FEDFIRE_PLUGINS|HF_(ENDPOINT|TOKEN|HOME)|SSL_CERT_(FILE|DIR)|TZ|(?i:(https?|all|no)_proxy)"
)
_TEMPLATE = """\
{first_line}
[Unit]
Description=fedfire watch: raises alarms from this site's cameras
Wants=network-online.target
After=network-online.target
RequiresMountsFor={folder}
StartLimitIntervalSec=0

[Service]
Type=notify
User={user}
{groups}EnvironmentFile=/{environment_file}
ExecStart={command}
ExecReload=kill -HUP $MAINPID
Restart=always
RestartSec=5
# The first start downloads the model, and extends this limit for as long as bytes arrive.
TimeoutStartSec=30min
# A watch that hangs logs its threads' stacks, and is restarted.
WatchdogSec=60
Environment=PYTHONFAULTHANDLER=1
# The watch stops its node itself, and outlives one that runs out of memory.
KillMode=mixed
OOMPolicy=continue
# A core dump would hold the cameras' passwords.
LimitCORE=0
NoNewPrivileges=yes
ProtectSystem=full
ReadWritePaths={folder}
ProtectKernelTunables=yes
ProtectKernelModules=yes
ProtectControlGroups=yes
RestrictSUIDSGID=yes
LockPersonality=yes

[Install]
WantedBy=multi-user.target
"""


@dataclass(frozen=True)
class Installation:
    """A site's file, and the user whose watch of it is to become the service."""

    config: Path
    user: pwd.struct_passwd

    @classmethod
    def of(cls, config: Path) -> Self:
        """Under ``sudo`` that is the owner of the file, or of the folder in which it is to be."""
        config = Path(os.path.abspath(config))
        if not str(config).isprintable():
            raise FedfireError("A service cannot have that file's name; give it a plain one.")
        user_id = os.geteuid()
        if user_id == 0:
            user_id = (config if config.exists() else config.parent).stat().st_uid
        try:
            return cls(config, pwd.getpwuid(user_id))
        except KeyError:
            raise FedfireError(f"{config} belongs to no user of this machine; mend that.") from None

    @contextmanager
    def as_its_user(self) -> Iterator[None]:
        """So that root leaves no file behind which the watch could not use."""
        user_id = os.geteuid()
        group_id = os.getegid()
        if user_id != self.user.pw_uid:
            os.setegid(self.user.pw_gid)
            os.seteuid(self.user.pw_uid)
        try:
            yield
        finally:
            os.seteuid(user_id)
            os.setegid(group_id)

    def unit(self) -> str:
        command = [sys.executable, "-m", "fedfire", "watch", "--config", str(self.config)]
        has_video_group = any(group.gr_name == "video" for group in grp.getgrall())
        return _TEMPLATE.format(
            first_line=self.first_line,
            folder=_quoted(str(self.config.resolve().parent)),
            user=self.user.pw_uid,
            groups="SupplementaryGroups=video\n" if has_video_group else "",  # For USB cameras.
            environment_file=_ENVIRONMENT_FILE,
            command=" ".join(_quoted(word).replace("$", "$$") for word in command),
        )

    @property
    def first_line(self) -> str:
        return f"{_FIRST_LINE}{self.config}."

    def environment(self, earlier: Mapping[str, str]) -> dict[str, str]:
        """What the watch needs of this one: the site's passwords, its cache, its proxies.

        What the service had ``earlier`` stays, since an upgrade is seldom typed in the shell of
        the first install. A new value replaces it, and an empty one removes it.
        """
        named = re.findall(r"\$\{(\w+)\}", str(read_toml(self.config)))
        variables = {
            name: value
            for name, value in {**earlier, **os.environ}.items()
            if name in named or (value and _PASSED_ON.fullmatch(name))
        }
        if "FEDFIRE_CACHE" in earlier and "FEDFIRE_CACHE" not in os.environ:
            variables["FEDFIRE_CACHE"] = earlier["FEDFIRE_CACHE"]
        # For another user, the service finds the usual cache in that one's home.
        elif os.environ.get("FEDFIRE_CACHE") or os.geteuid() == self.user.pw_uid:
            variables["FEDFIRE_CACHE"] = str(cache_folder().absolute())

        folders = [Path(each) for each in os.environ.get("PYTHONPATH", "").split(":") if each]
        if Path(fedfire.__file__).parents[1] == Path.cwd():
            folders.append(Path.cwd())
        if folders:
            variables["PYTHONPATH"] = ":".join(str(folder.absolute()) for folder in folders)
        return variables


class Systemd:
    """The systemd of this machine, or the files of a system under another ``root``."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._unit_file = root / _UNIT_FILE
        self.is_running = (root / "run/systemd/system").is_dir()
        if not shutil.which("systemctl") or (root == Path("/") and not self.is_running):
            raise FedfireError(
                "This machine does not run systemd; have it start `fedfire watch` in its own way."
            )

    def check_free_for(self, installation: Installation) -> None:
        """Replacing another site's service would end that one's watch without a word."""
        if not self._unit_file.exists():
            return
        if self._unit_file.read_text().partition("\n")[0] != installation.first_line:
            raise FedfireError(
                f"{self._unit_file} is there already, and was not made for {installation.config}; "
                "to replace it, first run `fedfire service remove`."
            )

    def install(self, installation: Installation) -> None:
        """It starts at each boot, and now."""
        variables = installation.environment(self._stored_environment())
        self._write(_ENVIRONMENT_FILE, _environment_text(variables), "600")
        self._write(_UNIT_FILE, installation.unit(), "644")
        self._write(_SLEEP_FILE, _NEVER_SLEEP, "644")
        if self.is_running:
            self._systemctl("daemon-reload")
        self._systemctl("enable", UNIT)
        if self.is_running:
            self._systemctl("restart", "--no-block", UNIT)

    def remove(self) -> None:
        if not self._unit_file.exists():
            raise FedfireError("No watch is installed as a service, so there is none to remove.")
        if self.is_running:
            self._systemctl("stop", UNIT)
        self._systemctl("disable", UNIT)
        files = [self._root / file for file in (_UNIT_FILE, _ENVIRONMENT_FILE, _SLEEP_FILE)]
        self._as_root("rm", "--force", *files)
        if self.is_running:
            self._systemctl("daemon-reload")

    def state(self) -> str:
        """Such as ``start``, ``running``, ``auto-restart`` or ``dead``."""
        command = ["systemctl", "show", "--property=SubState", "--value", UNIT]
        return subprocess.run(command, capture_output=True, text=True).stdout.strip()

    def _stored_environment(self) -> dict[str, str]:
        file = self._root / _ENVIRONMENT_FILE
        return _parse_environment(self._as_root("cat", file)) if os.path.exists(file) else {}

    def _write(self, file: Path, text: str, mode: str) -> None:
        self._as_root("install", "-D", "--mode", mode, "/dev/stdin", self._root / file, text=text)

    def _systemctl(self, *words: str) -> None:
        elsewhere = [] if self.is_running else [f"--root={self._root.absolute()}"]
        self._as_root("systemctl", *elsewhere, *words)

    def _as_root(self, *command: str | Path, text: str = "") -> str:
        """Gives its output. Through ``sudo`` where needed, which asks for the password itself."""
        if os.geteuid() != 0 and not os.access(self._root, os.W_OK):
            if not shutil.which("sudo"):
                raise FedfireError("Only root may install a service; run this command as root.")
            command = ("sudo", *command)
        done = subprocess.run(command, input=os.fsencode(text), capture_output=True)
        if done.returncode:
            reason = done.stderr.decode(errors="replace").strip().rpartition("\n")[2].rstrip(".")
            raise FedfireError(
                f"The service cannot be changed ({reason}); mend that and try again."
            )
        return os.fsdecode(done.stdout)


def _quoted(word: str) -> str:
    """See systemd.syntax(7), and the specifiers of systemd.unit(5)."""
    escaped = word.replace("\\", "\\\\").replace('"', '\\"').replace("%", "%%")
    return f'"{escaped}"'


def _environment_text(variables: Mapping[str, str]) -> str:
    """See EnvironmentFile in systemd.exec(5)."""
    lines = []
    for name, value in sorted(variables.items()):
        escaped = re.sub(r'["\\`$]', r"\\\g<0>", value)
        lines.append(f'{name}="{escaped}"\n')
    return "".join(lines)


def _parse_environment(text: str) -> dict[str, str]:
    """The inverse of ``_environment_text``."""
    return {
        name: re.sub(r'\\(["\\`$])', r"\1", escaped)
        for name, escaped in re.findall(r'^(\w+)="((?:[^"\\]|\\.)*)"$', text, re.MULTILINE)
    }
