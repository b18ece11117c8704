"""Ray with nothing phoning home."""

import os
import subprocess
import sys
import tempfile
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import psutil


def ray_environment(home):
    # Without this file, Ray asks the clouds' metadata addresses where it is.
    (home / "ray_bootstrap_config.yaml").write_text("{}")
    quiet = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_worker_niceness": "0", "PYTHONUNBUFFERED": "1"}
    return os.environ | quiet | {"HOME": str(home), "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}


@contextmanager
def two_nodes(namespaces, home):
    """A cluster with one core in each of two namespaces: its address, and its environment."""
    address = f"{namespaces.hosts[0]}:6379"
    environment = ray_environment(home) | {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "1"}
    environment["no_proxy"] = ",".join(["127.0.0.1", "localhost", *namespaces.hosts])
    with ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory())  # Sockets need a short path.
        head = ["--head", "--include-dashboard=false", f"--temp-dir={folder}"]
        for number, role in enumerate([head, [f"--address={address}"]]):
            command = [Path(sys.executable).with_name("ray"), "start", "--block", *role]
            command += ["--num-cpus=1", "--object-store-memory=100000000"]
            command += [f"--node-ip-address={namespaces.hosts[number]}"]
            node = subprocess.Popen(
                [*namespaces.inside(number), *command],
                env=environment,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                text=True,
            )
            stack.callback(_end, node)
            assert any("Ray runtime started" in line for line in node.stdout)
        yield address, environment


def _end(node):
    for process in [*psutil.Process(node.pid).children(recursive=True), node]:
        with suppress(psutil.NoSuchProcess):
            process.kill()
    node.wait()
    node.stdout.close()
