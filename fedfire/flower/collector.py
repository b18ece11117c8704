"""The ServerApp on an elected node's fresh SuperLink. It only collects one round."""

import time
from pathlib import Path

from flwr.app import Context
from flwr.serverapp import Grid, ServerApp

from fedfire.consensus import wire_pb2 as wire
from fedfire.flower.signed import collect
from fedfire.storage import write_atomically


def create_collector_app() -> ServerApp:
    app = ServerApp()

    @app.main()
    def main(grid: Grid, context: Context) -> None:
        config = context.run_config
        deadline = float(config["deadline"])
        halfway = (time.time() + deadline) / 2
        while len(list(grid.get_node_ids())) < int(config["nodes"]) and time.time() < halfway:
            time.sleep(0.1)
        updates = collect(
            grid, str(config["task"]), int(config["committed"]), deadline - time.time()
        )
        write_atomically(Path(str(config["out"])), wire.Body(updates=updates).SerializeToString())

    return app
