"""Nodes on someone's own SuperLink, which share no disk with it: the task travels to them."""

import hashlib
import logging
import os
import re
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path

import platformdirs
from flwr.app import ConfigRecord, Context, Message, RecordDict

from fedfire.attacks.plan import AttackPlan
from fedfire.core.clock import mark_newest, modified_at
from fedfire.core.errors import FedfireError
from fedfire.core.linked_files import write_once
from fedfire.core.storage import in_cache
from fedfire.flower.messages import ARRAYS, CONFIG, byte_arrays
from fedfire.privacy.accounting import PrivacyChoice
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

log = logging.getLogger(__name__)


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
    if not data.is_dir():
        raise FedfireError("This node's data is not a folder; name its images in its node config.")
    node_name = _name(context)
    ledger = _ledger(context)
    if ledger:
        with withholding_errors(ledger):
            ledger.choose(_privacy_choice(context))

    config = message.content.config_records[CONFIG]
    settings = Experiment.model_validate_json(str(config["settings"]))
    # A resumed run has another id in Flower, but must find this node's residual again.
    run = hashlib.sha256(str(config["run"]).encode()).hexdigest()[:24]
    folder = in_cache(f"flower/{node_name}", run)

    files = message.content.array_records[ARRAYS]
    for name in task_class(settings.task).shared_files:
        if name in files:
            write_once(folder / name, files[name].data)
        else:
            (folder / name).unlink(missing_ok=True)

    task = create_task(settings, folder=folder)
    try:
        snapshot_dataset(SiteData([data]), folder / _DATASET, task, is_private=bool(ledger))
        if ledger:
            task.local_data(folder / _DATASET)
    except (FedfireError, OSError) as error:
        if not ledger:
            raise
        # Whether a private node takes part must not depend on its images.
        log.warning("This node teaches nothing until its images can be used: %s", error)
        task.write_partition(None, folder / _DATASET)
    context.state[_STATE] = ConfigRecord({"folder": str(folder), "settings": config["settings"]})

    mark_newest(folder, folder.parent.iterdir())
    runs = sorted(folder.parent.iterdir(), key=modified_at)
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


def _privacy_choice(context: Context) -> PrivacyChoice:
    config = context.node_config
    return PrivacyChoice.of(
        config.get("epsilon"), config.get("delta"), config.get("private-rounds")
    )


def _ledger(context: Context) -> PrivacyLedger | None:
    return None if _privacy_choice(context).is_off else PrivacyLedger(_ledger_file(context))


def _ledger_file(context: Context) -> Path:
    """A budget belongs to the images, and must outlast the cache and this node's name.

    So it lies beside them, or among the user's state if their folder is read-only.
    """
    config = context.node_config
    if config.get("privacy-folder"):
        return Path(str(config["privacy-folder"]), LEDGER_FILE)

    data = Path(str(config["data"])).resolve()
    beside = data / LEDGER_FILE
    name = hashlib.sha256(bytes(data)).hexdigest()[:24]
    apart = platformdirs.user_state_path("fedfire") / name / LEDGER_FILE
    if beside.exists():
        return beside
    return apart if apart.exists() or not os.access(data, os.W_OK) else beside


def _name(context: Context) -> str:
    config = context.node_config
    name = str(config.get("name") or f"node-{config.get('partition-id', context.node_id)}")
    if not re.fullmatch(r"\w[\w.-]{0,63}", name):
        raise FedfireError(f"{name!r} cannot name a node; use letters, digits and hyphens.")
    return name
