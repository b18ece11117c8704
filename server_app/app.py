"""The ServerApp of every mode. Each runs ``FederationStrategy``, on a campaign of its own."""

import logging
from pathlib import Path

from flwr.app import Context
from flwr.serverapp import Grid, ServerApp

from fedfire.core.cache_limits import prune_cache
from fedfire.core.errors import FedfireError, log_to_stderr
from fedfire.federation.fixed.campaign import run_campaign
from fedfire.federation.members.bundle import Bundle
from fedfire.federation.rotation.turn import coordinate_on_superlink
from fedfire.federation.superlink.launcher import FEDERATED, app_config
from fedfire.flower.folder_campaign import train_in_folder
from fedfire.flower.roster import count_simulated_nodes, require_nodes
from fedfire.flower.run_config import absolute_path, run_folder_for, settings_from
from fedfire.training.runs.folder import OtherRunError
from fedfire.training.runs.summary import Summary
from fedfire.training.simulation.run import serve
from fedfire.training.tasks import create_task, task_class

_SECONDS_TO_CONNECT = 300

app = ServerApp()
log = logging.getLogger("fedfire.server_app")


@app.main()
def main(grid: Grid, context: Context) -> None:
    if FEDERATED not in context.run_config:
        _flwr_run(grid, context)
        return

    config = app_config()
    bundle = Bundle(Path(str(config["bundle"])))
    if bundle.charter.server:
        run_campaign(grid, bundle, str(config["absent"]).split())
    else:
        coordinate_on_superlink(grid, bundle, config)


def _flwr_run(grid: Grid, context: Context) -> None:
    """A mistake must fail the run, and Flower prints a traceback; ours stays out of that."""
    log_to_stderr()
    try:
        summary = _train(grid, context)
    except OtherRunError as error:
        raise FedfireError(error.explain("overwrite=true in the run config")) from None
    except FedfireError as error:
        raise FedfireError(str(error)) from None
    for line in (*summary.describe(), *summary.describe_test()):
        log.info("%s", line)
    log.info("The run is in %s", run_folder_for(context.run_config, context.run_id).path)
    prune_cache()


def _train(grid: Grid, context: Context) -> Summary:
    config = context.run_config
    simulated_nodes = count_simulated_nodes(grid, _SECONDS_TO_CONNECT)
    settings = settings_from(config, simulated_nodes)
    require_nodes(grid, settings.nodes, _SECONDS_TO_CONNECT)

    dataset = absolute_path(config, "dataset")
    folder = run_folder_for(config, context.run_id)
    overwrite = str(config.get("overwrite")).lower() == "true"
    if not simulated_nodes:
        task = create_task(settings, dataset=dataset)
        if not task.makes_detector:
            raise task.only_simulated()
        return train_in_folder(grid, task, folder, is_simulated=False, overwrite=overwrite)
    if not dataset:
        dataset, settings = task_class(settings.task).demo(settings)
    return serve(grid, dataset, folder, settings, overwrite=overwrite)
