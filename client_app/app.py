"""The ClientApp of every mode. A node's config says where its examples are."""

from flwr.app import Context
from flwr.clientapp.typing import Mod

from fedfire.federation.members.participant import open_member
from fedfire.flower.client_app import Participant, create_client_app
from fedfire.flower.remote import has_own_data, open_remote_client
from fedfire.training.simulation.clients import SimulatedClients

# Flower's own, such as LocalDpMod, or yours. They act on the trained weights, before compression.
MODS: list[Mod] = []

_simulated = SimulatedClients()


def open_participant(context: Context) -> Participant:
    if "bundle" in context.node_config:
        return open_member(context.node_config)
    if has_own_data(context.node_config):
        return Participant(open_remote_client(context))
    return Participant(_simulated.of(context))


app = create_client_app(open_participant, MODS)
