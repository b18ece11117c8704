"""Runs jobs: one by one in this process, or as Ray tasks on this machine's cores or a cluster."""

import logging
import os
import site
import socket
import tempfile
import traceback
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TypeAlias

from fedfire.core.address import Address
from fedfire.core.errors import FedfireError
from fedfire.suites.jobs import Job, RunResult

Outcome: TypeAlias = RunResult | str  # Or the reason why the job failed.

_STORE_BYTES = 100 * 2**20  # Only settings and figures pass through it.
_RETRIES_AFTER_A_CRASH = 1
_PATIENCE_SECONDS = 5

log = logging.getLogger(__name__)


def run_jobs(
    jobs: Sequence[Job], address: str | None, workers: int | None
) -> Iterator[tuple[Job, Outcome]]:
    """Each job as it ends. Ray is used only for a cluster, or for several jobs at once."""
    if address or (workers != 1 and len(jobs) > 1):
        with _connected(address, workers):
            yield from _run_on_ray(jobs, workers)
        return

    for job in jobs:
        with _without_round_logs():
            outcome = _attempt(job)
        yield job, outcome


def _attempt(job: Job) -> Outcome:
    try:
        return job.run()
    except (FedfireError, OSError) as error:
        return str(error)
    except Exception as error:  # noqa: BLE001  A plug-in's mistake costs its cell, not the suite.
        return traceback.format_exception_only(error)[-1].strip()


@contextmanager
def _without_round_logs() -> Iterator[None]:
    level = logging.root.manager.disable
    logging.disable(max(level, logging.INFO))
    try:
        yield
    finally:
        logging.disable(level)


def _run_on_ray(jobs: Sequence[Job], workers: int | None) -> Iterator[tuple[Job, Outcome]]:
    import ray

    attempt = ray.remote(num_cpus=1, max_retries=_RETRIES_AFTER_A_CRASH)(_attempt)
    waiting = list(reversed(jobs))
    running: dict[ray.ObjectRef[Outcome], Job] = {}
    while waiting or running:
        resources = ray.cluster_resources()  # type: ignore[no-untyped-call]
        cores = int(resources.get("CPU", 1))
        while waiting and len(running) < (workers or cores):
            job = waiting.pop()
            gpus = _gpu_share(job, resources.get("GPU", 0) / cores)
            running[attempt.options(num_gpus=gpus).remote(job)] = job

        finished, _ = ray.wait(list(running), timeout=_PATIENCE_SECONDS)
        for task in finished:
            try:
                outcome = ray.get(task)
            except ray.exceptions.RayError as error:
                outcome = str(error).strip().splitlines()[-1]
            yield running.pop(task), outcome


def _gpu_share(job: Job, gpus_per_core: float) -> float:
    """In whole hundredths, rounded down, so that every core's share fits."""
    if not job.settings.uses_torch or job.settings.device == "cpu":
        return 0
    return int(min(1, gpus_per_core) * 100) / 100


@contextmanager
def _connected(address: str | None, workers: int | None) -> Iterator[None]:
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    os.environ.setdefault("RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO", "0")
    if not address:
        # Despite its name, this keeps Ray's unauthenticated ports on loopback on any system.
        os.environ.setdefault("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")
    elif address != "auto":
        _check_reachable(address)
    import ray

    with tempfile.TemporaryDirectory(prefix="fedfire-ray-") as ray_home:
        try:
            if address:
                _join_cluster(address)
            else:
                _start_locally(workers, Path(ray_home))
        except (ConnectionError, RuntimeError) as error:
            raise FedfireError(f"Ray did not start ({error}); check `ray status`.") from None
        try:
            yield
        finally:
            ray.shutdown()


def _start_locally(workers: int | None, ray_home: Path) -> None:
    """Ray asks the clouds' metadata addresses where it is, unless its home has a certain file.

    It has no switch for that, so its services get a home of their own. The jobs get the user's.
    """
    import ray

    (ray_home / "ray_bootstrap_config.yaml").write_text("{}")
    user_home = str(Path.home())
    with _environment({"HOME": str(ray_home), "PYTHONUSERBASE": site.getuserbase()}):
        ray.init(
            "local",
            num_cpus=workers,
            object_store_memory=_STORE_BYTES,
            runtime_env={"env_vars": {"HOME": user_home}},
            include_dashboard=False,
            log_to_driver=False,
            logging_level=logging.ERROR,
        )


@contextmanager
def _environment(variables: Mapping[str, str]) -> Iterator[None]:
    before = {name: os.environ[name] for name in variables if name in os.environ}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name in variables:
            del os.environ[name]
        os.environ.update(before)


def _join_cluster(address: str) -> None:
    import ray

    ray.init(address, include_dashboard=False, log_to_driver=False, logging_level=logging.ERROR)
    nodes = ray.nodes()  # type: ignore[no-untyped-call]
    log.info("Ray has %d nodes.", sum(node["Alive"] for node in nodes))


def _check_reachable(address: str) -> None:
    """Ray would try for many minutes."""
    try:
        head = Address.parse(address.removeprefix("ray://"))
        socket.create_connection((head.host, head.port), _PATIENCE_SECONDS).close()
    except (FedfireError, OSError, UnicodeError):
        raise FedfireError(
            f"No Ray cluster answers at {address}; give its head as HOST:PORT, or auto."
        ) from None
