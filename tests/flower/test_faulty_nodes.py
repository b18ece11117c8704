"""A bad reply is recorded against its node, and counts exactly as if the node were silent."""

import json
from dataclasses import replace

import numpy as np
import pytest
from flwr.app import ConfigRecord, Error, Message, RecordDict

from client_app.app import app as client_app
from fedfire.compression import CODECS
from fedfire.core.errors import FedfireError
from fedfire.flower.grid import LocalGrid
from fedfire.flower.messages import read_reply, reply_content
from fedfire.training.runs.folder import RunFolder
from fedfire.training.simulation.run import serve, simulate
from tests.support.tiny import tiny_dataset, tiny_settings


class FaultyGrid(LocalGrid):
    """Passes the training replies of some nodes through ``fault``, which gives what arrives."""

    def __init__(self, folder, fault, faulty=(3,), **faulty_config):
        configs = [
            {"partition-id": n, "num-partitions": 5, **(faulty_config if n in faulty else {})}
            for n in range(5)
        ]
        super().__init__(client_app, configs, {"out": str(folder)})
        self.fault = fault
        self.faulty = [self.get_node_ids()[n] for n in faulty]

    def pull_messages(self, message_ids):
        arriving = []
        for reply in super().pull_messages(message_ids):
            metadata = reply.metadata
            if metadata.src_node_id not in self.faulty or metadata.message_type.startswith("query"):
                arriving.append(reply)
            elif metadata.message_type == "train":
                arriving += self.fault(reply)
        return arriving


def with_content(content):
    return lambda reply: [Message(content=content, metadata=reply.metadata)]


def with_payload(change):
    def fault(reply):
        report = read_reply(reply)
        return with_content(reply_content(replace(report, payload=change(report.payload))))(reply)

    return fault


def with_value(value):
    def change(payload):
        update = np.frombuffer(payload[5:], "<f4").copy()
        update[7] = value
        return CODECS.create("float32").encode(update, None)

    return with_payload(change)


def with_metadata(**changes):
    def fault(reply):
        report = read_reply(reply)
        statement = json.dumps(json.loads(report.metadata) | changes).encode()
        return with_content(reply_content(replace(report, metadata=statement)))(reply)

    return fault


def undecodable(reply):
    raise ValueError("Flower cannot inflate this")


FAULTS = [
    ("not-finite", with_value(np.nan)),
    ("not-finite", with_value(-np.inf)),
    ("too-large", with_value(1e38)),
    ("wrong-length", with_payload(lambda payload: payload[:-4])),
    ("wrong-length", with_payload(lambda payload: b"")),
    ("corrupt", with_payload(lambda payload: payload[:-4] + b"junk")),
    ("false-count", with_metadata(examples=10**9)),
    ("false-count", with_metadata(examples=-1)),
    ("malformed", with_metadata(examples=float("nan"))),
    ("malformed", with_metadata(validation={"fire_recall": 7})),
    ("malformed", with_metadata(weight_norms=[float("inf")] * 20)),
    ("malformed", with_content(RecordDict({"metadata": ConfigRecord({"json": 1})}))),
    ("wrong-round", with_metadata(round=0)),
    ("duplicate", lambda reply: [reply, reply]),
    ("failed", lambda reply: [Message(error=Error(2, "boom"), metadata=reply.metadata)]),
    ("no-reply", lambda reply: []),
    ("no-reply", undecodable),
]


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    return tiny_dataset(tmp_path_factory.mktemp("images"))


@pytest.fixture(scope="module")
def chosen():
    return tiny_settings(nodes=5, rounds=2, timeout=0.01)


@pytest.fixture(scope="module")
def without_the_node(dataset, chosen, tmp_path_factory):
    folder = tmp_path_factory.mktemp("silent")
    simulate(dataset, folder, chosen.model_copy(update={"attack": "silent", "attackers": 1}))
    return RunFolder(folder).state().weights


@pytest.mark.parametrize(("rejection", "fault"), FAULTS)
def test_a_bad_reply_neither_stops_nor_poisons_the_run(
    dataset, chosen, tmp_path, without_the_node, rejection, fault
):
    summary = serve(FaultyGrid(tmp_path, fault), dataset, RunFolder(tmp_path), chosen)
    assert summary.rejections == {"node-3": {rejection: 2}}
    assert (RunFolder(tmp_path).state().weights == without_the_node).all()


def test_an_outage_of_every_node_costs_the_run_nothing(dataset, chosen, tmp_path):
    grid = FaultyGrid(tmp_path / "run", lambda reply: [], faulty=range(5))
    with pytest.raises(FedfireError, match="Too few nodes answered in round 1"):
        serve(grid, dataset, RunFolder(tmp_path / "run"), chosen)
    assert simulate(dataset, tmp_path / "run", chosen) == simulate(
        dataset, tmp_path / "other", chosen
    )


def test_a_nodes_own_configuration_can_turn_an_attack_on(dataset, chosen, tmp_path):
    grid = FaultyGrid(tmp_path, lambda reply: [reply], attack="silent")
    assert serve(grid, dataset, RunFolder(tmp_path), chosen).rejections == {
        "node-3": {"no-reply": 2}
    }


def test_the_run_config_cannot(dataset, chosen, tmp_path):
    configs = [{"partition-id": number, "num-partitions": 5} for number in range(5)]
    grid = LocalGrid(client_app, configs, {"out": str(tmp_path), "attack": "silent"})
    assert serve(grid, dataset, RunFolder(tmp_path), chosen).rejections == {}


@pytest.mark.parametrize(
    ("participation", "bearable"), [("one", 4), ("majority", 2), ("quorum", 1)]
)
def test_participation_says_how_many_of_five_may_be_missing(
    dataset, tmp_path, participation, bearable
):
    chosen = tiny_settings(nodes=5, rounds=1, timeout=0.01, participation=participation)
    grid = FaultyGrid(tmp_path, lambda reply: [], range(bearable + 1))
    with pytest.raises(FedfireError, match=r"Too few nodes .* \(node-0: no answer in time"):
        serve(grid, dataset, RunFolder(tmp_path), chosen)
    grid = FaultyGrid(tmp_path, lambda reply: [], range(bearable))
    assert len(serve(grid, dataset, RunFolder(tmp_path), chosen).rejections) == bearable
