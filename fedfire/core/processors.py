"""How much of the machine's processors this process may use."""

import logging
import math
import os
import sys
import threading
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

_BACKGROUND_NICENESS = 10  # A tenth of a contested core. With less, it would sit on Python's lock.

log = logging.getLogger(__name__)


def usable_cores() -> float:
    """The cores that it may run on, or the quota of its container or unit if that is less."""
    if sys.platform != "linux":
        return os.cpu_count() or 1
    return min(len(os.sched_getaffinity(0)), cgroup_quota())


def cgroup_quota(
    membership: Path = Path("/proc/self/cgroup"), mount: Path = Path("/sys/fs/cgroup")
) -> float:
    """In cores: the least of its control group and those above it. Infinite without one."""
    return min(map(_quota_in, _cgroup_folders(membership, mount)), default=math.inf)


def give_way() -> None:
    """From now on, the calling thread yields a busy core to the process's other threads."""
    if sys.platform != "linux":  # Elsewhere, all threads share one priority.
        return
    try:
        os.nice(_BACKGROUND_NICENESS)
    except OSError as error:
        log.debug("%s keeps its priority: %s.", threading.current_thread().name, error.strerror)


def _cgroup_folders(membership: Path, mount: Path) -> Iterator[Path]:
    """See cgroups(7). A container may have its own group mounted as the root."""
    try:
        lines = membership.read_text().splitlines()
    except OSError:
        return
    for line in lines:
        _, controllers, name = line.split(":", 2)
        if controllers and "cpu" not in controllers.split(","):
            continue
        group = PurePosixPath(name.lstrip("/"))
        for each in (group, *group.parents):
            yield mount / controllers / each


def _quota_in(folder: Path) -> float:
    try:
        if (folder / "cpu.max").exists():
            quota, period = (folder / "cpu.max").read_text().split()
        else:
            quota = (folder / "cpu.cfs_quota_us").read_text().strip()
            period = (folder / "cpu.cfs_period_us").read_text()
    except OSError:
        return math.inf
    return math.inf if quota in ("max", "-1") else int(quota) / int(period)
