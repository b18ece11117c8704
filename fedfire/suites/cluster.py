"""Runs jobs as Ray tasks, on this machine's cores or on a cluster."""

import logging
import os
import socket
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from urllib.parse import urlsplit

from fedfire.core.errors import FedfireError
from fedfire.suites.jobs import Job, RunResult

_STORE_BYTES = 100 * 2**20  # Only settings and figures pass through it.
_RETRIES_AFTER_A_CRASH = 1

log = logging.getLogger(__name__)


def run_jobs(
    jobs: Sequence[Job], address: str | None, workers: int | None
) -> Iterator[tuple[Job, RunResult | str]]:
    """Each job as it ends, with its result or else the reason why it failed."""
    with _connected(address, workers):
        import ray

        attempt = ray.remote(num_cpus=1, max_retries=_RETRIES_AFTER_A_CRASH)(_attempt)
        waiting = list(reversed(jobs))
        running: dict[ray.ObjectRef[RunResult | str], Job] = {}
        while waiting or running:
            resources = ray.cluster_resources()  # type: ignore[no-untyped-call]
            cores = int(resources.get("CPU", 1))
            while waiting and len(running) < (workers or cores):
                job = waiting.pop()
                gpus = min(1, resources.get("GPU", 0) / cores) * _wants_gpu(job)
                running[attempt.options(num_gpus=int(gpus * 100) / 100).remote(job)] = job
            for done in ray.wait(list(running), timeout=5)[0]:
                try:
                    outcome = ray.get(done)
                except ray.exceptions.RayError as error:
                    outcome = str(error).strip().splitlines()[-1]
                yield running.pop(done), outcome


def _wants_gpu(job: Job) -> bool:
    return job.settings.uses_torch and job.settings.device != "cpu"


def _attempt(job: Job) -> RunResult | str:
    try:
        return job.run()
    except (FedfireError, OSError) as error:
        return str(error)


@contextmanager
def _connected(address: str | None, workers: int | None) -> Iterator[None]:
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    os.environ.setdefault("RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO", "0")
    if address:
        _check_reachable(address)
    else:
        # Despite its name, this keeps Ray's unauthenticated ports on loopback on any system.
        os.environ.setdefault("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")
    import ray

    try:
        ray.init(
            address or "local",
            num_cpus=None if address else workers,
            object_store_memory=None if address else _STORE_BYTES,
            include_dashboard=False,
            log_to_driver=False,
            logging_level=logging.ERROR,
        )
    except (ConnectionError, RuntimeError) as error:
        raise FedfireError(f"Ray did not start ({error}); check `ray status`.") from None
    try:
        if address:
            log.info("Ray has %d nodes.", sum(node["Alive"] for node in ray.nodes()))  # type: ignore[no-untyped-call]
        yield
    finally:
        ray.shutdown()


def _check_reachable(address: str) -> None:
    """Ray would try for many minutes."""
    if address == "auto":
        return
    try:
        parts = urlsplit(f"//{address.removeprefix('ray://')}")
        socket.create_connection((parts.hostname, parts.port or 0), timeout=5).close()
    except (OSError, ValueError):
        raise FedfireError(
            f"No Ray cluster answers at {address}; give its head as HOST:PORT, or auto."
        ) from None
