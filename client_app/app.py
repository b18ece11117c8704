"""From a node's config to its features, its training, any attack, and compression."""

from fedfire.simulation.run import simulated_client_app

app = simulated_client_app()
