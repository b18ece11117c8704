"""The sites of a simulation, made from a run folder on this machine."""

from collections.abc import Mapping
from pathlib import Path

from fedfire.attacks.plan import AttackPlan
from fedfire.data.research_sets import FIRE_TASK
from fedfire.errors import FedfireError
from fedfire.rounds.client import Client
from fedfire.runs.folder import RunConfig, RunFolder
from fedfire.simulation.fire_scenario import FireHoldings
from fedfire.simulation.scenario import Holdings
from fedfire.storage import cache_folder
from fedfire.tasks.fire_division import attacker_names, node_names
from fedfire.tasks.research import TaskScenario


def run_folder_for(run_config: Mapping[str, object], run_id: int) -> RunFolder:
    """The folder that both apps of one ``flwr run`` agree on."""
    named = absolute_path(run_config, "out")
    return RunFolder(named or cache_folder() / "runs" / str(run_id))


def absolute_path(run_config: Mapping[str, object], key: str) -> Path | None:
    if not run_config.get(key):
        return None
    path = Path(str(run_config[key])).expanduser()
    if not path.is_absolute():
        raise FedfireError(
            f"{key} must be an absolute path, because Flower runs the apps from another folder."
        )
    return path


class SimulatedClients:
    """Keeps the sites of the latest run, since one process may serve many messages."""

    def __init__(self) -> None:
        self._run: _Run | None = None

    def open(self, folder: RunFolder, node_config: Mapping[str, object]) -> Client:
        """Only the run folder on this disk, or the node's own ``attack``, makes it an attacker."""
        config = folder.config()
        if not self._run or (self._run.folder, self._run.config) != (folder, config):
            self._run = _Run(folder, config)
        return self._run.site(
            int(str(node_config["partition-id"])), str(node_config.get("attack", ""))
        )


class _Run:
    def __init__(self, folder: RunFolder, config: RunConfig) -> None:
        self.folder, self.config = folder, config
        self._sites: dict[tuple[int, str], Client] = {}
        self._holdings: Holdings = (
            FireHoldings(folder.path, config)
            if config.settings.task == FIRE_TASK
            else TaskScenario(config.dataset, config.settings)
        )

    def site(self, number: int, own_attack: str) -> Client:
        if (number, own_attack) not in self._sites:
            settings, holdings = self.config.settings, self._holdings
            name = node_names(settings)[number]
            planned = settings.attack_plan if name in attacker_names(settings) else AttackPlan()
            self._sites[number, own_attack] = Client(
                name,
                holdings.kit,
                holdings.training(number),
                holdings.validation(number),
                self.folder.client_state_file(name),
                AttackPlan.parse(own_attack) if own_attack else planned,
            )
        return self._sites[number, own_attack]
