"""The clients of a simulation, made from a run folder on this machine."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from fedfire.attacks.plan import AttackPlan
from fedfire.flower.run_config import run_folder_for
from fedfire.rounds.client import Client
from fedfire.training.runs.folder import RunConfig, RunFolder
from fedfire.training.settings.specs import allow_plugins
from fedfire.training.simulation.collusion import ColludingClient
from fedfire.training.tasks import create_task

if TYPE_CHECKING:
    from flwr.app import Context


class SimulatedClients:
    """The clients of the latest run, which are kept since one process may serve many messages."""

    def __init__(self) -> None:
        self._run: _Run | None = None

    def of(self, context: "Context") -> Client:
        return self.open(run_folder_for(context.run_config, context.run_id), context.node_config)

    def open(self, folder: RunFolder, node_config: Mapping[str, object]) -> Client:
        """Only the run folder on this disk, or the node's own ``attack``, makes it an attacker."""
        config = folder.config()
        if not self._run or (self._run.folder, self._run.config) != (folder, config):
            self._run = _Run(folder, config)
        number = int(str(node_config["partition-id"]))
        return self._run.client(number, str(node_config.get("attack", "")))


class _Run:
    """One run's task, and those of its clients that have been asked for."""

    def __init__(self, folder: RunFolder, config: RunConfig) -> None:
        self.folder = folder
        self.config = config
        allow_plugins(vars(config.settings))  # Its user named them to the simulation's server.
        self._task = create_task(config.settings, dataset=config.dataset, folder=folder.path)
        self._clients: dict[tuple[int, str], Client] = {}

    def client(self, number: int, node_attack: str) -> Client:
        """``node_attack`` is from the node's own config, and replaces any that the run plans."""
        if (number, node_attack) not in self._clients:
            self._clients[number, node_attack] = self._create_client(number, node_attack)
        return self._clients[number, node_attack]

    def _create_client(self, number: int, node_attack: str) -> Client:
        settings = self.config.settings
        name = settings.node_names[number]
        if node_attack:
            attacks = AttackPlan.parse(node_attack)
        elif name in settings.attacker_names:
            attacks = settings.attack_plan
        else:
            attacks = AttackPlan()

        # An attacker has no reason to clip its updates, or to drown them in noise.
        budget = None if attacks.phases else settings.budget_of(number)
        ledger = None
        if budget:
            ledger = self.folder.ledger(name)
            ledger.set_budget(budget)

        kind = Client if node_attack else ColludingClient
        data = self._task.partition(number)
        return kind(name, self._task, data, self.folder.client_state_file(name), attacks, ledger)
