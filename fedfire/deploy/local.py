"""Members as processes of this machine, which outlive the command that starts them."""

import random
import socket
import subprocess
import sys
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from fedfire.core.errors import FedfireError
from fedfire.core.process_tree import descendants, kill_all
from fedfire.core.storage import Record, read_record, touch_private, write_record
from fedfire.deploy.staging import StagedMember

_PORTS = range(30_000, 32_768)  # Below those that the system hands to outgoing connections.
_SECONDS_TO_STOP = 30


def free_addresses() -> Iterator[str]:
    for port in random.sample(_PORTS, len(_PORTS)):
        with suppress(OSError):
            socket.create_server(("127.0.0.1", port)).close()
            yield f"127.0.0.1:{port}"


class _ProcessRecord(Record):
    """A started process, with its arguments, since the number alone may be another's by now."""

    pid: int
    arguments: list[str]


@dataclass(frozen=True)
class MemberProcesses:
    """The processes of the deployment in a folder, which also has their logs."""

    folder: Path

    def log(self, member: StagedMember) -> Path:
        return self.folder / f"{member.name}.log"

    def log_lines(self, member: StagedMember) -> list[str]:
        log = self.log(member)
        return log.read_text("utf-8", "replace").splitlines() if log.exists() else []

    def check_running(self, members: list[StagedMember]) -> None:
        for member in members:
            if not self.running(member):
                last = "".join(self.log_lines(member)[-1:]).removeprefix("Error: ")
                raise FedfireError(
                    f"{member.name} is not running; `up` starts it. Its log ends: {last}"
                )

    def running(self, member: StagedMember) -> psutil.Process | None:
        with suppress(FileNotFoundError, psutil.Error):
            started = read_record(self._record(member), _ProcessRecord)
            process = psutil.Process(started.pid)
            if process.cmdline()[1:] == started.arguments:
                return process
        return None

    def start(self, member: StagedMember) -> None:
        """One that is running with other options is restarted."""
        arguments = ["-m", "fedfire", *member.arguments(member.bundle)]
        process = self.running(member)
        if process and process.cmdline()[1:] == arguments:
            return
        self.stop([member])
        touch_private(self.log(member))
        with self.log(member).open("ab") as log:
            started = subprocess.Popen(
                [sys.executable, *arguments],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        write_record(self._record(member), _ProcessRecord(pid=started.pid, arguments=arguments))

    def stop(self, members: list[StagedMember]) -> int:
        """Counts those that were running. All that they started ends too."""
        roots = list(filter(None, map(self.running, members)))
        family = [process for root in roots for process in descendants(root.pid)]
        for root in roots:
            with suppress(psutil.NoSuchProcess):
                root.terminate()
        _, still_running = psutil.wait_procs(roots, _SECONDS_TO_STOP)
        kill_all(still_running + family)
        for member in members:
            self._record(member).unlink(missing_ok=True)
        return len(roots)

    def _record(self, member: StagedMember) -> Path:
        return self.folder / f"{member.name}.process"
