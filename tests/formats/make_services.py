"""Makes the fixtures of watches, suites, tasks and deployments. README.md has the command."""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from fedfire.experiments.simulation import simulate

from deploy.ec2.ownership import Place
from fedfire.bench.jobs import jobs_for
from fedfire.config import experiment
from fedfire.storage import write_record
from tests.support.deploying import deploy
from tests.support.tasks import write_task
from tests.support.tiny import RELEASED, WEIGHTS

SITE = """state = "watch"
cameras.hall = {{ source = "{scenes}/fire", alarm-frames = 1, window-frames = 1 }}
webhook.url = "http://127.0.0.1:9/"
"""


def make_watch(out):
    """A calibrated model, and an alarm that its webhook has not taken."""
    (config := out / "site.toml").write_text(SITE.format(scenes=RELEASED / "scenes"))
    for command, *footage in (["calibrate", RELEASED / "scenes/no_fire"], ["watch"]):
        arguments = [command, RELEASED / "detector.onnx", *footage, "--config", config]
        subprocess.run([sys.executable, "-m", "fedfire", *arguments], check=True)
    config.unlink()


def make_research(out):
    data, settings = write_task(out, "har"), experiment(task="har", nodes=2, hidden=2, rounds=2)
    simulate(data, out / "task", settings)
    (job,) = jobs_for([settings], {"har": data}, out / "suite")
    job.keep(job.run())
    data.unlink()


def make_deployment(out):
    with tempfile.TemporaryDirectory() as scratch:
        shutil.copytree(RELEASED / "scenes", scenes := Path(scratch, "scenes"))
        shutil.copy(WEIGHTS, scratch)
        up = ["up", "--topology", "fixed", "--nodes", 1, "--data", scenes, "--wait"]
        up += ["--weights", WEIGHTS.name, "--set", "rounds=2", "--set", "hidden=24"]
        try:
            deploy(scratch, "local", *up)
        finally:
            deploy(scratch, "local", "down")
        unwanted = shutil.ignore_patterns("admin", "node-0", "flower")
        shutil.copytree(
            Path(scratch, "runs/deploy/fedfire/local/bundles"),
            out / "deployment/bundles",
            ignore=unwanted,
        )
    write_record(out / "deployment/place.json", Place(account="123456789012", region="eu-west-1"))


if __name__ == "__main__":
    (folder := Path(sys.argv[1]).absolute()).mkdir()
    for make in (make_watch, make_research, make_deployment):
        make(folder)
    for leftover in folder.rglob(".*lock"):
        leftover.unlink()
