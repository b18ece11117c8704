"""Nodes on someone's own SuperLink, which share no disk with it: the task travels to them."""

import hashlib
import re
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path

from flwr.app import ConfigRecord, Context, Message, RecordDict

from fedfire.attacks.plan import AttackPlan
from fedfire.core.errors import FedfireError
from fedfire.core.storage import in_cache, write_atomically
from fedfire.flower.messages import ARRAYS, CONFIG, byte_arrays
from fedfire.privacy.accounting import budget
from fedfire.privacy.ledger import LEDGER_FILE, PrivacyLedger, withholding_errors
from fedfire.rounds.client import Client
from fedfire.rounds.client_state import ClientStateFile
from fedfire.training.settings.experiment import Experiment
from fedfire.training.tasks import create_task, task_class
from fedfire.training.tasks.base import Task
from fedfire.training.tasks.site_data import SiteData, snapshot_dataset

_STATE = "fedfire"
_DATASET = "dataset"
_RUNS_KEPT = 3


def has_own_data(node_config: Mapping[str, object]) -> bool:
    """Only ``num-partitions`` marks a node of Flower's simulations."""
    return "data" in node_config or "num-partitions" not in node_config


def task_content(task: Task, folder: Path, names: Sequence[str]) -> RecordDict:
    """The settings without the server's paths, and the files that ``folder`` shares."""
    settings = task.settings.without_paths()
    run = hashlib.sha256(bytes(folder) + task.digest.encode()).hexdigest()
    return RecordDict(
        {
            CONFIG: ConfigRecord({"settings": settings.model_dump_json(), "run": run}),
            ARRAYS: byte_arrays({name: (folder / name).read_bytes() for name in names}),
        }
    )


def receive_task(message: Message, context: Context) -> None:
    """Keep it on disk, since every message starts a new process, and list this node's images."""
    data = Path(str(context.node_config.get("data", "")))
    if not data.is_absolute():
        raise FedfireError(
            "Name this node's images by an absolute path: --node-config \"data='/srv/images'\"."
        )
    _set_budget(context)
    ledger = _ledger(context)

    config = message.content.config_records[CONFIG]
    settings = Experiment.model_validate_json(str(config["settings"]))
    # A resumed run has another id in Flower, but must find this node's residual again.
    run = hashlib.sha256(str(config["run"]).encode()).hexdigest()[:24]
    folder = in_cache(f"flower/{_name(context)}", run)

    files = message.content.array_records[ARRAYS]
    for name in task_class(settings.task).shared_files:
        if name in files:
            write_atomically(folder / name, files[name].data)
        else:
            (folder / name).unlink(missing_ok=True)

    task = create_task(settings, folder=folder)
    with withholding_errors(ledger):
        snapshot_dataset(SiteData([data]), folder / _DATASET, task, is_private=bool(ledger))
    context.state[_STATE] = ConfigRecord({"folder": str(folder), "settings": config["settings"]})

    runs = sorted(folder.parent.iterdir(), key=lambda path: path.stat().st_mtime)
    for old in runs[:-_RUNS_KEPT]:
        shutil.rmtree(old)


def open_remote_client(context: Context) -> Client:
    """Only the node's own config makes it an attacker."""
    if _STATE not in context.state:
        raise FedfireError("This node has been restarted, and takes part again in the next round.")
    received = context.state.config_records[_STATE]
    folder = Path(str(received["folder"]))
    task = create_task(Experiment.model_validate_json(str(received["settings"])), folder=folder)

    ledger = _ledger(context)
    with withholding_errors(ledger):
        data = task.local_data(folder / _DATASET)
    state_name = "private-client-state.safetensors" if ledger else "client-state.safetensors"
    attacks = AttackPlan.parse(str(context.node_config.get("attack", "")))
    return Client(_name(context), task, data, ClientStateFile(folder / state_name), attacks, ledger)


def _set_budget(context: Context) -> None:
    config = context.node_config
    if "epsilon" in config:
        chosen = budget(config["epsilon"], config.get("delta"), config.get("private-rounds"))
        PrivacyLedger(_ledger_file(context)).set_budget(chosen)


def _ledger(context: Context) -> PrivacyLedger | None:
    path = _ledger_file(context)
    return PrivacyLedger(path) if "epsilon" in context.node_config or path.exists() else None


def _ledger_file(context: Context) -> Path:
    """A budget belongs to the images, and must outlast the cache and this node's name."""
    config = context.node_config
    return Path(str(config.get("privacy-folder") or config["data"]), LEDGER_FILE)


def _name(context: Context) -> str:
    config = context.node_config
    name = str(config.get("name") or f"node-{config.get('partition-id', context.node_id)}")
    if not re.fullmatch(r"\w[\w.-]{0,63}", name):
        raise FedfireError(f"{name!r} cannot name a node; use letters, digits and hyphens.")
    return name
