"""Starts and ends Flower's own programs, with nothing phoning home or being installed."""

import os
import shlex
import socket
import subprocess
import sys
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import TypeAlias

import tomli_w

from fedfire.core.errors import FedfireError
from fedfire.core.process_tree import descendants, kill_all
from fedfire.core.storage import write_atomically

_OWN_PROGRAMS = "bin"

Program: TypeAlias = "subprocess.Popen[bytes]"


class ProcessSupervisor:
    """``home`` is theirs to write in, and has their ``log``."""

    def __init__(self, home: Path) -> None:
        self.home = home
        self._started: list[Program] = []

    def start(self, program: str, *arguments: object) -> Program:
        folders = (self.home / _OWN_PROGRAMS, Path(sys.executable).parent, os.getenv("PATH", ""))
        environment = os.environ | {
            "PATH": os.pathsep.join(map(str, folders)),
            "no_proxy": "*",
            "FLWR_HOME": str(self.home),
            "FLWR_LOG_LEVEL": "WARNING",
            "FLWR_DISABLE_RUNTIME_DEPENDENCY_INSTALLATION": "1",
            "FLWR_DISABLE_UPDATE_CHECK": "1",
            "FLWR_TELEMETRY_ENABLED": "0",
            "FLWR_SUPEREXEC_TASK_POLL_INTERVAL": "0.25",
        }
        command = [
            sys.executable,
            "-m",
            "fedfire.flower.processes.parent_watchdog",
            program,
            *map(str, arguments),
        ]
        with (self.home / "log").open("ab") as log:
            self._started.append(
                subprocess.Popen(
                    command, env=environment, stdin=subprocess.PIPE, stdout=log, stderr=log
                )
            )
        return self._started[-1]

    def run_only_the_installed_app(self) -> None:
        """SuperNodes then never run the code that their SuperLink sends."""
        script = f'#!/bin/sh\nexec {shlex.quote(sys.executable)} -m client_app.installed "$@"\n'
        write_atomically(
            path := self.home / _OWN_PROGRAMS / "flwr-clientapp", script.encode(), 0o700
        )
        if os.pathsep in str(path) or not os.access(path, os.X_OK):  # Flower's would be found.
            raise FedfireError(
                f"{path} cannot be run; keep a private site's bundle on a disk that allows "
                "programs, and in a path without a colon."
            )

    def start_supernode(
        self, superlink: str, node_config: Mapping[str, object], *security: object
    ) -> Program:
        (config := self.home / "node.toml").write_text(tomli_w.dumps(node_config), "utf-8")
        options = ("--superlink", superlink, "--port", free_port(), "--node-config", config)
        return self.start("flower-supernode", *options, *security)

    def log_tail(self) -> str:
        return repr((self.home / "log").read_text(errors="replace")[-1000:])

    def stop(self, grace: float = 0) -> None:
        """Given a moment, a SuperNode signs off. Otherwise its key is barred for a minute."""
        while self._started:
            program = self._started.pop()
            family = descendants(program.pid) if program.poll() is None else []
            with suppress(subprocess.TimeoutExpired):
                program.communicate(timeout=grace)
            program.kill()
            kill_all(family)
            program.wait()


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as free:
        return int(free.getsockname()[1])
