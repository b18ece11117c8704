"""The strategy for other people's apps."""

import numpy as np
import pytest
from flwr.app import Array, ArrayRecord, Message, MetricRecord, RecordDict
from flwr.clientapp import ClientApp

from fedfire.core.errors import FedfireError
from fedfire.defenses import RULES
from fedfire.flower import RobustStrategy
from fedfire.flower.grid import LocalGrid

MODEL = [np.asfortranarray(np.arange(6, dtype="f").reshape(2, 3)), np.zeros(4), np.array(7)]


def grid_with(liar=None):
    """Honest nodes add 1 to every array. ``liar`` gives node 103's arrays instead."""
    app = ClientApp()

    @app.train()
    def train(message, context):
        trained = [np.asarray(array + 1) for array in message.content["arrays"].to_numpy_ndarrays()]
        arrays = liar(trained) if liar and context.node_id == 103 else ArrayRecord(trained)
        loss = MetricRecord({"loss": np.nan, "extra": 1} if context.node_id == 103 else {"loss": 2})
        return Message(RecordDict({"arrays": arrays, "metrics": loss}), reply_to=message)

    return LocalGrid(app, [{}] * 5, {})


def plus_one(arrays):
    return ArrayRecord([np.asarray(array + 1) for array in arrays.to_numpy_ndarrays()])


def huge(trained):
    return ArrayRecord([100 * trained[0], *trained[1:]])


@pytest.mark.parametrize("defense", RULES.names)
def test_every_defense_keeps_shapes_and_types_and_lets_counters_count(defense):
    strategy = RobustStrategy(defense, server_train=plus_one)
    result = strategy.start(grid_with(), ArrayRecord(MODEL), num_rounds=2)
    matrix, vector, counter = result.arrays.to_numpy_ndarrays()
    np.testing.assert_allclose(matrix, MODEL[0] + 2, atol=1e-5)
    np.testing.assert_allclose(vector, 2, atol=1e-5)
    assert (matrix.dtype, vector.dtype, counter) == (np.float32, np.float64, 9)
    assert dict(result.train_metrics_clientapp[2]) == {"loss": 2}


@pytest.mark.parametrize(
    ("rejection", "liar"),
    [
        ("not-finite", lambda t: ArrayRecord([t[0] * np.nan, *t[1:]])),
        ("not-finite", lambda t: ArrayRecord([t[0], t[1] * 1e300, t[2]])),
        ("wrong-length", lambda t: ArrayRecord([t[0].T, *t[1:]])),
        ("malformed", lambda t: ArrayRecord(t[:1])),
        ("malformed", lambda t: ArrayRecord([t[0].astype(str), *t[1:]])),
        (
            "corrupt",
            lambda t: ArrayRecord(
                dict.fromkeys("012", Array("float32", (2, 3), "numpy.ndarray", b"x"))
            ),
        ),
        ("failed", lambda t: 1 / 0),
    ],
)
def test_a_bad_reply_is_rejected(rejection, liar):
    strategy = RobustStrategy("fedavg")
    result = strategy.start(grid_with(liar), ArrayRecord(MODEL), num_rounds=1)
    assert strategy.record.rejected == {"103": rejection}
    assert (result.arrays.to_numpy_ndarrays()[0] == MODEL[0] + 1).all()


def test_an_eviction_outlasts_the_process_until_the_node_is_reinstated(tmp_path):
    def restarted():
        return RobustStrategy("safeguard", state_file=tmp_path / "state")

    restarted().start(grid_with(huge), ArrayRecord(MODEL), num_rounds=1)
    strategy = restarted()
    strategy.start(grid_with(), ArrayRecord(MODEL), num_rounds=1)
    assert (list(strategy.evicted), strategy.record.round, len(strategy.record.admitted)) == (
        ["103"],
        2,
        4,
    )
    strategy.reinstate(103)
    assert restarted().evicted == {}
    with pytest.raises(FedfireError, match="another size"):
        restarted().start(grid_with(), ArrayRecord(MODEL[:1]), num_rounds=1)
