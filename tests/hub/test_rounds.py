"""The server's rounds and the sites' signed answers, with the real ClientApp in this process."""

from dataclasses import replace

import pytest
from flwr.app import Error, Message
from flwr.proto.node_pb2 import NodeInfo

from fedfire.errors import FedfireError
from fedfire.federation.bundle import Bundle
from fedfire.federation.site import Site
from fedfire.flower.grid import LocalGrid
from fedfire.flower.messages import TrainRequest
from fedfire.flower.questions import ask
from fedfire.hub import apps
from fedfire.hub.campaign import judge, run_campaign
from fedfire.hub.state_store import StateStore, unpack_ending
from fedfire.simulation.run import simulate
from tests.support.fixed import Fixed

NODE_UNAVAILABLE = 5


class Sites(LocalGrid):
    """``fate`` is called with each site's name before it answers; it may give an error's code."""

    def __init__(self, folder, attacks=None, fate=lambda name: None):
        self.names, self.fate = sorted(path.name for path in folder.glob("node-*")), fate
        configs = [
            {
                "bundle": str(folder / name),
                "dataset": str(folder / name / "data"),
                "attack": (attacks or {}).get(name, ""),
            }
            for name in self.names
        ]
        super().__init__(apps.client, configs, {})
        self.connected = dict(zip(self.names, self.get_node_ids(), strict=True))

    def get_nodes(self):
        return [NodeInfo(node_id=id, name=name) for name, id in self.connected.items()]

    def push_messages(self, messages):
        (message,) = messages
        name = self.names[self.get_node_ids().index(message.metadata.dst_node_id)]
        if code := self.fate(name):
            self._replies[message.metadata.message_id] = Message(Error(code), reply_to=message)
            return [message.metadata.message_id]
        return super().push_messages(messages)


@pytest.fixture
def server(dataset, settings, tmp_path):
    def begin(**changes):
        Fixed(tmp_path / "f", dataset, settings(compression="compact", **changes))
        store = StateStore(bundle := Bundle(tmp_path / "f/server"))
        store.save(store.federation().beginning(0))
        return bundle

    return begin


def test_a_run_that_is_cut_off_ends_as_the_simulation_does(server, dataset, settings, tmp_path):
    attack, asked = "scaling:gamma=-30@2", []
    bundle, site = server(rounds=8), Bundle(tmp_path / "f/node-0")

    def fate(name):
        asked.append(name)
        if len(asked) == 13:
            raise KeyboardInterrupt
        return NODE_UNAVAILABLE if len(asked) == 7 else None

    sites = Sites(tmp_path / "f", {"node-3": attack}, fate)
    with pytest.raises(KeyboardInterrupt):
        run_campaign(sites, bundle)
    run_campaign(sites, bundle)
    ending = unpack_ending(site, StateStore(bundle).ending(1))
    Site(site, site.path / "data", None).publish(ending)

    chosen = settings(compression="compact", rounds=8, attack=attack)
    expected, run = simulate(dataset, tmp_path / "simulated", chosen), site.campaign_folder(1)
    assert run.summary().model_sha256 == expected.model_sha256
    assert run.summary().evicted == expected.evicted != {}
    assert [record.round for record in run.records()] == list(range(1, 9))
    assert not ending.state.memory
    assert not ending.state.previous.any()


def test_nobody_is_blamed_for_a_reply_that_it_did_not_sign(server, tmp_path):
    bundle, sites = server(), Sites(tmp_path / "f", {"node-3": "scaling:gamma=-30"})
    federation_state = StateStore(bundle).federation()

    def answers(weights):
        instructions = dict.fromkeys(sites.names, TrainRequest(1, 0, weights))
        return ask(sites, "train", instructions, lambda answered: True, 60)

    genuine, to_another_model = (
        answers(federation_state.state.weights),
        answers(-federation_state.state.weights),
    )
    relabelled = answers(federation_state.state.weights)["node-3"].update
    relabelled.node = "node-0"
    for update in (genuine["node-3"].update, relabelled, to_another_model["node-0"].update):
        forged = genuine | {"node-0": replace(genuine["node-0"], update=update)}
        record = judge(bundle.rules, federation_state, forged).record
        assert record.rejected == {"node-0": "no-reply"}
        assert "node-0" not in record.suspects
    assert judge(bundle.rules, federation_state, genuine).record.rejected == {}


def test_a_minority_cannot_train_alone(server, tmp_path):
    bundle, sites = server(timeout=0.01, rounds=1), Sites(tmp_path / "f")
    everyone, sites.connected = sites.connected, dict(list(sites.connected.items())[:2])
    with pytest.raises(FedfireError, match="node-2: no answer in time"):
        run_campaign(sites, bundle)
    assert StateStore(bundle).federation().state.round == 0

    sites.connected = dict(list(everyone.items())[:3])
    run_campaign(sites, bundle)
    assert bundle.campaign_folder(1).records()[0].admitted == ["node-0", "node-1", "node-2"]
