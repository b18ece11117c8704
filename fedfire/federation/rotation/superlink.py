"""Flower's own programs, for one round of the paper's way."""

import logging
import socket
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import Self

import tomli_w

from fedfire.federation.state import wire_pb2 as wire
from fedfire.federation.state.chain import FederationState
from fedfire.flower.processes.fab import installed_app_files
from fedfire.flower.processes.supervisor import ProcessSupervisor

log = logging.getLogger(__name__)


class FlowerProcesses(ProcessSupervisor):
    """While it is open it is in ``running``, so that a stopping node can end it."""

    def __init__(self, running: "set[FlowerProcesses]") -> None:
        self._running = running
        self._scratch = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
        super().__init__(Path(self._scratch.name))

    def __enter__(self) -> Self:
        self._running.add(self)
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()
        self._running.discard(self)

    def start_superlink(self, host: str, port: int, local_address: str, deadline: float) -> bool:
        superlink = self.start(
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

    def run(
        self, superlink: str, bundle: Path, federation: FederationState, nodes: int, deadline: float
    ) -> wire.Body:
        app, out = self.home / "app", self.home / "updates"
        config = {
            "bundle": str(bundle),
            "committed": federation.height,
            "nodes": nodes,
            "deadline": deadline,
            "out": str(out),
        }
        for name, content in installed_app_files(config).items():
            (app / name).parent.mkdir(parents=True, exist_ok=True)
            (app / name).write_bytes(content)
        connection = {"superlink": {"elected": {"address": superlink, "insecure": True}}}
        (self.home / "config.toml").write_text(tomli_w.dumps(connection))
        submission = self.start("flwr", "run", app, "elected")
        while not out.exists() and not submission.poll() and time.time() < deadline + 5:
            time.sleep(0.05)
        if not out.exists():
            log.warning("Flower collected nothing: %s", self.log_tail())
            return wire.Body()
        return wire.Body.FromString(out.read_bytes())

    def stop(self, grace: float = 0) -> None:
        super().stop(grace)
        self._scratch.cleanup()
