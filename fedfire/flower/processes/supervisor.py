"""Starts and ends Flower's own programs, with nothing phoning home or being installed."""

import os
import secrets
import socket
import subprocess
import sys
from contextlib import suppress
from importlib.metadata import entry_points
from pathlib import Path

from fedfire.core.address import Address
from fedfire.core.process_tree import descendants, kill_all
from fedfire.core.storage import touch_private, write_atomically

LOOPBACK = "127.0.0.1"

_ONLY_THIS_USER = 0o077  # A umask.
_ENVIRONMENT = {
    "no_proxy": "*",
    "FLWR_LOG_LEVEL": "WARNING",
    "FLWR_DISABLE_RUNTIME_DEPENDENCY_INSTALLATION": "1",
    "FLWR_DISABLE_UPDATE_CHECK": "1",
    "FLWR_TELEMETRY_ENABLED": "0",
}


class ProcessSupervisor:
    """A group of child processes that share a ``home`` and a ``log``, and end together."""

    def __init__(self, home: Path) -> None:
        self.home = home
        self.log = home / "log"
        self.executor_secret = home / "executor.secret"
        self._programs: list[subprocess.Popen[bytes]] = []

    @property
    def all_running(self) -> bool:
        return all(program.poll() is None for program in list(self._programs))

    def start_service(self, name: str, *arguments: object) -> Address:
        """Start a SuperLink or a SuperNode on loopback, and give the address of its API.

        Left to itself, either would run every app that it is sent. With this isolation it runs
        none: its tasks wait for whoever can read ``executor_secret``.
        """
        self.log.unlink(missing_ok=True)
        write_atomically(self.executor_secret, secrets.token_bytes())
        address = free_address()
        self.start_command(
            name,
            *("--host", address.host, "--port", address.port),
            *("--isolation", "process", "--superexec-auth-secret-file", self.executor_secret),
            *arguments,
        )
        return address

    def start_command(self, name: str, *arguments: object) -> None:
        """Start one of Flower's commands."""
        self.start_function(entry_points(group="console_scripts")[name].value, *arguments)

    def start_function(self, reference: str, *arguments: object) -> None:
        """Call ``module:function`` in a new process, with these command-line arguments."""
        watchdog = [sys.executable, "-m", "fedfire.flower.processes.parent_watchdog"]
        touch_private(self.log)
        with self.log.open("ab") as log:
            program = subprocess.Popen(
                [*watchdog, reference, *map(str, arguments)],
                env=os.environ | _ENVIRONMENT | {"FLWR_HOME": str(self.home)},
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                umask=_ONLY_THIS_USER,
            )
        self._programs.append(program)

    def log_tail(self) -> str:
        return repr(self.log.read_text(errors="replace")[-1000:])

    def stop(self, grace: float = 0) -> None:
        """Given a moment, a SuperNode signs off. Otherwise its key is barred for a minute."""
        programs = self._programs
        self._programs = []
        for program in reversed(programs):
            family = descendants(program.pid) if program.poll() is None else []
            with suppress(subprocess.TimeoutExpired):
                program.communicate(timeout=grace)
            program.kill()
            kill_all(family)
            program.wait()


def free_address() -> Address:
    """A port on loopback that nothing listens on."""
    with socket.create_server((LOOPBACK, 0)) as listener:
        return Address(LOOPBACK, listener.getsockname()[1])
