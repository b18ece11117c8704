"""``RobustStrategy`` where ``FedAvg`` was: its arguments, BatchNorm and constant buffers."""

import inspect

import numpy as np
import pytest
from flwr.app import Array, ArrayRecord, Message, MetricRecord, RecordDict
from flwr.clientapp import ClientApp
from flwr.serverapp.strategy import FedAvg
from flwr.serverapp.strategy.strategy_utils import aggregate_arrayrecords, aggregate_metricrecords

from fedfire.core.errors import FedfireError
from fedfire.defenses.averages import Median
from fedfire.flower import RobustStrategy
from fedfire.flower.grid import LocalGrid

CLASSES = 6


def record(tensors):
    return ArrayRecord({name: Array(np.asarray(tensor)) for name, tensor in tensors.items()})


def tensors(arrays):
    return {name: array.numpy() for name, array in arrays.items()}


def run(strategy, model, train, metrics=lambda node: {}, nodes=5, rounds=1):
    """``train`` takes a node's number and the tensors. Gives the result and the last replies."""
    app = ClientApp()
    replies = {}

    @app.train()
    def _(message, context):
        node = context.node_id - 100
        assert message.content[strategy.configrecord_key]["server-round"]
        trained = train(node, tensors(message.content[strategy.arrayrecord_key]))
        replies[node] = RecordDict(
            {"trained": record(trained), "told": MetricRecord(metrics(node))}
        )
        return Message(replies[node], reply_to=message)

    @app.evaluate()
    def _(message, context):
        told = MetricRecord(metrics(context.node_id - 100))
        return Message(RecordDict({"told": told}), reply_to=message)

    grid = LocalGrid(app, [{}] * nodes, {}, (Exception,))
    return strategy.start(grid, record(model), num_rounds=rounds), replies


def add_number(node, model):
    return {name: tensor + 1 + node for name, tensor in model.items()}


def test_it_takes_every_argument_of_fedavg():
    ours, theirs = (inspect.signature(kind).parameters for kind in (RobustStrategy, FedAvg))
    assert set(theirs) <= set(ours)


def test_without_a_defense_it_is_fedavg():
    model = {"weight": np.zeros(3, "f"), "bn.running_var": np.ones(2, "f")}
    functions = dict.fromkeys(
        ["train_metrics_aggr_fn", "evaluate_metrics_aggr_fn"], aggregate_metricrecords
    )
    strategy = RobustStrategy(
        "fedavg", weighted_by_key="n", arrayrecord_key="w", configrecord_key="c", **functions
    )
    result, replies = run(strategy, model, add_number, lambda n: {"n": 10**n, "loss": n})
    contents = list(replies.values())
    for name, tensor in tensors(aggregate_arrayrecords(contents, "n")).items():
        np.testing.assert_allclose(result.arrays[name].numpy(), tensor, rtol=1e-6)
    expected = aggregate_metricrecords(contents, "n")
    assert result.train_metrics_clientapp[1] == result.evaluate_metrics_clientapp[1] == expected


@pytest.mark.parametrize(
    ("key", "count", "share"),
    [
        (None, 1e9, 1 / 5),
        ("n", 1e9, 2 / 6),
        ("n", 5, 1 / 9),
        ("n", np.nan, 1 / 5),
        ("n", -3, 1 / 5),
    ],
)
def test_under_a_defense_no_count_takes_over(key, count, share):
    strategy = RobustStrategy("centered-clipping:radius=99", weighted_by_key=key)

    def metrics(node):
        return dict.fromkeys(["n", "num-examples"], 10 if node else count)

    run(strategy, {"w": np.zeros(3, "f")}, add_number, metrics)
    assert strategy.record.weights["100"] == pytest.approx(share, abs=1e-5)


def test_one_odd_reply_does_not_reach_a_metrics_function():
    strategy = RobustStrategy(Median(), train_metrics_aggr_fn=aggregate_metricrecords)
    result, _ = run(
        strategy,
        {"w": np.zeros(3, "f")},
        add_number,
        lambda node: {"num-examples": 1, "loss": node} if node else {"other": 1},
    )
    assert dict(result.train_metrics_clientapp[1]) == {"loss": 2.5}
    assert (result.arrays["w"].numpy() == 3).all()


@pytest.mark.parametrize(("least", "sampled"), [(2, 3), (4, 4)])
def test_it_samples_as_many_nodes_as_fedavg_and_others_in_each_round(least, sampled):
    strategy = RobustStrategy(fraction_train=0.3, min_train_nodes=least, fraction_evaluate=0)
    result, replies = run(strategy, {"w": np.zeros(3, "f")}, add_number, nodes=10, rounds=5)
    assert (len(strategy.record.admitted), len(replies) > sampled) == (sampled, True)
    assert result.evaluate_metrics_clientapp == {}


@pytest.mark.parametrize("defense", ["centered-clipping", "evidence", "krum"])
def test_constant_buffers_stay_as_they_are_whatever_one_node_sends(defense):
    model = {"w": np.zeros(3, "f"), "scale": np.array([0.1, 1e15]), "mask": np.array([0, -np.inf])}

    def train(node, arrays):
        return (
            arrays
            | {"w": arrays["w"] + 1}
            | ({"scale": arrays["scale"] + 0.5} if node == 0 else {})
        )

    strategy = RobustStrategy(defense)
    after = tensors(run(strategy, model, train, rounds=2)[0].arrays)
    assert len(strategy.record.admitted) == 5
    assert [(after[name] == model[name]).all() for name in model] == [False, True, True]


@pytest.mark.parametrize(
    ("names", "statistics"),
    [
        (["w", "bn.running_mean", "bn.running_var", "bn.count"], None),
        (["0", "1", "2", "3"], None),
        (["w", "centre", "spread", "count"], ["centre", "spread"]),
    ],
)
def test_statistics_are_a_median_that_no_defense_sees(names, statistics):
    model = dict(zip(names, [np.zeros(3, "f"), *np.ones((2, 2), "f"), np.array(0)], strict=True))

    def train(node, arrays):
        measured = np.full(2, [4, 5, 6, 9000, -9000][node], "f")
        return arrays | {names[0]: arrays[names[0]] + 1, names[1]: measured, names[2]: measured}

    strategy = RobustStrategy("safeguard", statistics=statistics)
    result, _ = run(strategy, model, train, rounds=3)
    assert strategy.evicted == {}
    assert [a.flat[0] for a in result.arrays.to_numpy_ndarrays()] == pytest.approx([3, 5, 5, 0])


def examples(seed, classes=range(CLASSES)):
    random = np.random.default_rng(seed)
    labels = random.choice(classes, 120)
    return np.column_stack(
        [2 * np.eye(CLASSES)[labels] + random.normal(size=(120, CLASSES)), [3] * 120]
    ), labels


def softmax(logits):
    powers = np.exp(logits - logits.max(axis=1, keepdims=True))
    return powers / powers.sum(axis=1, keepdims=True)


@pytest.mark.parametrize("kept_back", [{}, {"local": np.ones(3)}], ids=["whole", "part"])
@pytest.mark.parametrize(
    "seed", [0, 1, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(2, 5))]
)
def test_a_node_with_one_class_stays_and_one_with_false_labels_goes(seed, kept_back):
    def train(node, arrays):
        features, labels = examples([seed, node], [2] if node == 0 else range(CLASSES))
        truth = np.eye(CLASSES)[(labels + (node == 1)) % CLASSES]
        for _ in range(200):
            arrays["w"] = arrays["w"] - features.T @ (softmax(features @ arrays["w"]) - truth) / 500
        return {"w": arrays["w"]}

    features, labels = examples(99)
    strategy = RobustStrategy(predict=lambda a: softmax(features @ a["w"].numpy()), labels=labels)
    run(strategy, {"w": np.zeros((CLASSES + 1, CLASSES))} | kept_back, train, nodes=7, rounds=8)
    assert list(strategy.evicted) == ["101"]


@pytest.mark.parametrize(
    ("answers", "complaint"),
    [
        ([[0, 0], [0, 0]], "apply softmax"),
        ([[2, -1], [0.5, 0.5]], "apply softmax"),
        ([0.3, 0.9], "a column for each class"),
        ([[1], [1]], "a column for each class"),
    ],
)
def test_answers_that_are_no_probabilities_are_refused(answers, complaint):
    strategy = RobustStrategy(predict=lambda _: answers, labels=[0, 1])
    with pytest.raises(FedfireError, match=complaint):
        run(strategy, {"w": np.zeros(3, "f")}, add_number)
