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
    """Keeps the clients of the latest run, since one process may serve many messages."""

    def __init__(self) -> None:
        self._run: _Run | None = None

    def of(self, context: "Context") -> Client:
        return self.open(run_folder_for(context.run_config, context.run_id), context.node_config)

    def open(self, folder: RunFolder, node_config: Mapping[str, object]) -> Client:
        """Only the run folder on this disk, or the node's own ``attack``, makes it an attacker."""
        config = folder.config()
        if not self._run or (self._run.folder, self._run.config) != (folder, config):
            self._run = _Run(folder, config)
        return self._run.client(
            int(str(node_config["partition-id"])), str(node_config.get("attack", ""))
        )


class _Run:
    def __init__(self, folder: RunFolder, config: RunConfig) -> None:
        self.folder, self.config = folder, config
        allow_plugins(vars(config.settings))  # Its user named them to the simulation's server.
        self._task = create_task(config.settings, dataset=config.dataset, folder=folder.path)
        self._clients: dict[tuple[int, str], Client] = {}

    def client(self, number: int, own_attack: str) -> Client:
        if (number, own_attack) not in self._clients:
            settings = self.config.settings
            name = settings.node_names[number]
            planned = settings.attack_plan if name in settings.attacker_names else AttackPlan()
            attacks, ledger = AttackPlan.parse(own_attack) if own_attack else planned, None
            # An attacker has no reason to clip its updates, or to drown them in noise.
            if not attacks.phases and (budget := settings.budget_of(number)):
                (ledger := self.folder.ledger(name)).set_budget(budget)
            kind = Client if own_attack else ColludingClient
            self._clients[number, own_attack] = kind(
                name,
                self._task,
                self._task.partition(number),
                self.folder.client_state_file(name),
                attacks,
                ledger,
            )
        return self._clients[number, own_attack]
