"""A whole simulated run: from a data set to a finished run folder, on any grid."""

import logging
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from fedfire.config import Experiment
from fedfire.data.research_sets import FIRE_TASK
from fedfire.errors import FedfireError
from fedfire.flower.client import create_client_app
from fedfire.flower.grid import LocalGrid
from fedfire.flower.roster import Roster
from fedfire.flower.server import run_rounds
from fedfire.flower.strategy import FireStrategy
from fedfire.runs.folder import RunFolder
from fedfire.runs.results import Summary
from fedfire.simulation.clients import SimulatedClients, run_folder_for
from fedfire.simulation.collusion import Collusion
from fedfire.simulation.fire_scenario import FireScenario
from fedfire.simulation.scenario import Scenario
from fedfire.tasks.fire_division import attacker_names, node_names
from fedfire.tasks.research import TaskScenario

if TYPE_CHECKING:
    from flwr.clientapp import ClientApp
    from flwr.serverapp import Grid

log = logging.getLogger(__name__)


def simulate(dataset: Path, out: Path, settings: Experiment, *, overwrite: bool = False) -> Summary:
    """Run, resume or just read the run ``out``, with every node in this process."""
    folder = RunFolder(out.absolute())
    return serve(local_grid(folder, settings), dataset, folder, settings, overwrite=overwrite)


def local_grid(folder: RunFolder, settings: Experiment) -> LocalGrid:
    node_configs = [
        {"partition-id": n, "num-partitions": settings.nodes} for n in range(settings.nodes)
    ]
    return LocalGrid(simulated_client_app(), node_configs, {"out": str(folder.path)}, (OSError,))


def simulated_client_app() -> "ClientApp":
    sites = SimulatedClients()
    return create_client_app(
        lambda context: sites.open(
            run_folder_for(context.run_config, context.run_id), context.node_config
        )
    )


def open_scenario(dataset: Path, settings: Experiment) -> Scenario:
    return (FireScenario if settings.task == FIRE_TASK else TaskScenario)(dataset, settings)


def serve(
    grid: "Grid",
    dataset: Path,
    folder: RunFolder,
    settings: Experiment,
    *,
    overwrite: bool = False,
    timed: Callable[[list[float]], None] | None = None,
) -> Summary:
    """``timed`` is given the processor time that each round's aggregation took."""
    scenario = open_scenario(dataset, settings)
    with folder.claimed(scenario.config, overwrite=overwrite):
        if folder.is_finished:
            log.info("%s is already finished, and stays as it is.", folder.path)
            return folder.summary()
        kit = scenario.prepare(folder.path)
        names, attackers = node_names(settings), attacker_names(settings)
        numbers = [names.index(name) for name in attackers]
        strategy = FireStrategy(
            kit,
            Roster(names, kit.fingerprint, settings.timeout),
            folder.state() or kit.initial_state(),
            Collusion(kit, attackers, scenario.pooled(numbers)) if attackers else None,
        )
        if strategy.state.round:
            log.info("Resuming after round %d.", strategy.state.round)
        run_rounds(grid, strategy, folder)
        if not strategy.state.credited:
            raise FedfireError(
                f"Every update was rejected; rounds.jsonl in {folder.path} says why."
            )
        if timed:
            timed(strategy.seconds)
        return scenario.finish(folder, strategy.state, attackers)
