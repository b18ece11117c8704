"""From Flower's run config to a finished run folder."""

from flwr.app import Context
from flwr.serverapp import Grid, ServerApp

from fedfire.cli.output import say
from fedfire.cli.results import say_summary
from fedfire.config import Experiment, experiment
from fedfire.data.research_sets import FIRE_TASK
from fedfire.data.task_data import download_folder
from fedfire.errors import FedfireError
from fedfire.flower.roster import await_simulated_nodes
from fedfire.logs import log_to_stderr
from fedfire.simulation.clients import absolute_path, run_folder_for
from fedfire.simulation.run import serve
from fedfire.tasks.demo import demo_dataset, with_reachable_backbone

_SECONDS_TO_CONNECT = 300

app = ServerApp()


@app.main()
def main(grid: Grid, context: Context) -> None:
    log_to_stderr()
    try:
        _run(grid, context)
    except FedfireError as error:
        # It must fail the run, and Flower prints a traceback; at least keep ours out of that.
        remedy = str(error).replace("--overwrite", "overwrite=true in the run config")
        raise FedfireError(remedy) from None


def _run(grid: Grid, context: Context) -> None:
    config = context.run_config
    settings = _settings(context, await_simulated_nodes(grid, _SECONDS_TO_CONNECT))
    dataset = absolute_path(config, "dataset")
    if settings.task != FIRE_TASK:
        dataset = dataset or download_folder(settings.task)
    elif not dataset:
        dataset, settings = demo_dataset(), with_reachable_backbone(settings)
    folder = run_folder_for(config, context.run_id)
    overwrite = str(config.get("overwrite")).lower() == "true"
    say_summary(serve(grid, dataset, folder, settings, overwrite=overwrite))
    say(f"The run is in {folder.path}")


def _settings(context: Context, nodes: int) -> Experiment:
    config = context.run_config
    given = {key: config[key] for key in config.keys() - {"dataset", "out", "overwrite"}}
    paths = {key: absolute_path(config, key) for key in ("weights", "seed-images")}
    settings = experiment({"nodes": nodes}, given, paths)
    if settings.nodes != nodes:
        raise FedfireError(
            f"The run config asks for {settings.nodes} nodes and Flower started {nodes}; "
            f'add --federation-config "num-supernodes={settings.nodes}".'
        )
    return settings
