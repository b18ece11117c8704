"""Starts and ends Flower's own programs, for one round."""

import json
import logging
import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Self

import psutil

from fedfire.chain import wire_pb2 as wire

_APP = """from fedfire.node import superlink_apps

server = superlink_apps.server
client = superlink_apps.client
"""
_PROJECT = """[project]
name = "fedfire-round"
version = "1.0.0"

[tool.flwr.app]
publisher = "fedfire"

[tool.flwr.app.components]
serverapp = "round_app:server"
clientapp = "round_app:client"

[tool.flwr.app.config]
"""

log = logging.getLogger(__name__)


class FlowerProcesses:
    """While it is open it is in ``running``, so that a stopping node can end it."""

    def __init__(self, running: "set[FlowerProcesses]") -> None:
        self._running, self._scratch = (
            running,
            tempfile.TemporaryDirectory(ignore_cleanup_errors=True),
        )
        self._home = Path(self._scratch.name)
        self._processes: list[subprocess.Popen[bytes]] = []

    def __enter__(self) -> Self:
        self._running.add(self)
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()
        self._running.discard(self)

    def start_superlink(self, host: str, port: int, local_address: str, deadline: float) -> bool:
        superlink = self._start(
            "flower-superlink", "--insecure", "--host", host.strip("[]"), "--port", port
        )
        while superlink.poll() is None and time.time() < deadline:
            with suppress(OSError):
                socket.create_connection(
                    (local_address.rpartition(":")[0].strip("[]"), port), 1
                ).close()
                return True
            time.sleep(0.1)
        return False

    def start_supernode(self, superlink: str, node_config: Mapping[str, object]) -> None:
        (config := self._home / "node.toml").write_text(_toml(node_config))
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        self._start(
            "flower-supernode",
            "--insecure",
            "--superlink",
            superlink,
            "--port",
            port,
            "--node-config",
            config,
        )

    def collect(
        self, superlink: str, task: str, committed: int, nodes: int, deadline: float
    ) -> list[wire.Update]:
        app, out = self._home / "app", self._home / "updates"
        config = {
            "task": task,
            "committed": committed,
            "nodes": nodes,
            "deadline": deadline,
            "out": str(out),
        }
        app.mkdir()
        (app / "round_app.py").write_text(_APP)
        (app / "pyproject.toml").write_text(_PROJECT + _toml(config))
        connection = _toml({"address": superlink, "insecure": True})
        (self._home / "config.toml").write_text(f"[superlink.elected]\n{connection}")
        submission = self._start("flwr", "run", app, "elected")
        while not out.exists() and not submission.poll() and time.time() < deadline + 5:
            time.sleep(0.05)
        if not out.exists():
            log.warning("Flower collected nothing: %s", self.last_words())
            return []
        return list(wire.Body.FromString(out.read_bytes()).updates)

    def last_words(self) -> str:
        return repr((self._home / "log").read_text(errors="replace")[-1000:])

    def stop(self) -> None:
        for process in self._processes:
            with suppress(psutil.NoSuchProcess):
                root = psutil.Process(process.pid)
                for member in [root, *root.children(recursive=True)]:
                    with suppress(psutil.NoSuchProcess):
                        member.kill()
            process.wait()
        self._processes.clear()
        self._scratch.cleanup()

    def _start(self, program: str, *arguments: object) -> "subprocess.Popen[bytes]":
        environment = os.environ | {
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ.get('PATH', '')}",
            "FLWR_HOME": str(self._home),
            "FLWR_DISABLE_RUNTIME_DEPENDENCY_INSTALLATION": "1",
            "FLWR_DISABLE_UPDATE_CHECK": "1",
            "FLWR_TELEMETRY_ENABLED": "0",
            "FLWR_SUPEREXEC_TASK_POLL_INTERVAL": "0.1",
        }
        with (self._home / "log").open("ab") as output:
            command = [program, *map(str, arguments)]
            self._processes.append(
                subprocess.Popen(command, env=environment, stdout=output, stderr=output)
            )
        return self._processes[-1]


def _toml(values: Mapping[str, object]) -> str:
    """JSON's scalars are TOML's too."""
    return "".join(
        f"{key} = {json.dumps(value, ensure_ascii=False)}\n" for key, value in values.items()
    )
