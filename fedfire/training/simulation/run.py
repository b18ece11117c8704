"""A whole simulated run: from a data set to a finished run folder, on any grid."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from fedfire.flower.client_app import Participant, create_client_app
from fedfire.flower.folder_campaign import train_in_folder
from fedfire.flower.grid import LocalGrid
from fedfire.rounds.admit import Replies
from fedfire.rounds.state import State
from fedfire.training.runs.folder import RunFolder
from fedfire.training.runs.summary import Summary
from fedfire.training.settings.experiment import Experiment
from fedfire.training.simulation.clients import SimulatedClients
from fedfire.training.simulation.collusion import Collusion
from fedfire.training.tasks import create_task

if TYPE_CHECKING:
    from flwr.clientapp import ClientApp
    from flwr.serverapp import Grid


def simulate(dataset: Path, out: Path, settings: Experiment, *, overwrite: bool = False) -> Summary:
    """Run, resume or just read the run ``out``, with every node in this process."""
    folder = RunFolder(out.absolute())
    return serve(local_grid(folder, settings), dataset, folder, settings, overwrite=overwrite)


def local_grid(
    folder: RunFolder, settings: Experiment, app: "ClientApp | None" = None
) -> LocalGrid:
    """A grid whose nodes all run in this process."""
    node_configs = [
        {"partition-id": node, "num-partitions": settings.nodes} for node in range(settings.nodes)
    ]
    clients = SimulatedClients()
    app = app or create_client_app(lambda context: Participant(clients.of(context)))
    return LocalGrid(app, node_configs, {"out": str(folder.path)}, (OSError,))


def serve(
    grid: "Grid",
    dataset: Path,
    folder: RunFolder,
    settings: Experiment,
    *,
    overwrite: bool = False,
    timed: Callable[[list[float]], None] | None = None,
    observe: Callable[[State, Replies], None] | None = None,
) -> Summary:
    """Be the server of a simulation on that grid.

    ``timed`` is given each aggregation's processor time, and ``observe`` what was sent.
    """
    task = create_task(settings, dataset=dataset)
    collusion = Collusion(task) if settings.attackers else None

    def intercept(state: State, replies: Replies) -> Replies:
        sent = collusion(state, replies) if collusion else replies
        if observe:
            observe(state, sent)
        return sent

    return train_in_folder(
        grid, task, folder, is_simulated=True, overwrite=overwrite, intercept=intercept, timed=timed
    )
