"""fedfire's defenses as a strategy for any Flower app."""

import logging
import time
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from flwr.app import ArrayRecord, ConfigRecord, Message, MetricRecord, RecordDict
from flwr.serverapp import Grid
from flwr.serverapp.strategy import FedAvg
from numpy.typing import ArrayLike

from fedfire.core.arrays import Doubles, Matrix, Vector
from fedfire.core.determinism import stream
from fedfire.core.errors import FedfireError
from fedfire.core.storage import write_atomically
from fedfire.defenses import fedavg
from fedfire.defenses.base import Rule
from fedfire.defenses.chain import rule_of
from fedfire.defenses.decision import Decision
from fedfire.defenses.evidence import Evidence
from fedfire.flower.grid import by_sender, instruction
from fedfire.flower.robust.dense import DenseModel
from fedfire.flower.robust.reported import MetricsFunction, combined_metrics, example_counts
from fedfire.rounds.admit import Admission, admit
from fedfire.rounds.aggregator import Aggregator, ReferenceSet
from fedfire.rounds.record import RoundRecord
from fedfire.rounds.state import State
from fedfire.training.settings.specs import own_defense

_LARGEST_COUNT = 2  # Times the median.
# Replies are not compressed here, and the first class need not mean "no fire".
_EVIDENCE_OPTIONS = {"strikes_hiding": False, "forgives_label_skew": True}

log = logging.getLogger(__name__)


class RobustStrategy(FedAvg):
    """Flower's ``FedAvg`` with a defense, for nodes that reply with their trained arrays.

    ``defense`` is a ``Rule``, or what ``--defense`` takes. ``predict`` gives the class
    probabilities of a few examples under some arrays, and ``labels`` their classes; ``evidence``
    and ``hybrid`` judge updates by them. ``server_train`` trains on such examples, for
    ``fltrust``. With a ``state_file``, evictions and the defense's memory outlast the process.
    Nodes are named by their ids. After each round, ``record`` says what happened.
    docs/flower.md has the rest.
    """

    def __init__(
        self,
        defense: str | Rule = "evidence",
        *,
        predict: Callable[[ArrayRecord], ArrayLike] | None = None,
        labels: ArrayLike | None = None,
        server_train: Callable[[ArrayRecord], ArrayRecord] | None = None,
        statistics: Collection[str] | None = None,
        seed: int = 0,
        state_file: Path | str | None = None,
        fraction_train: float = 1,
        fraction_evaluate: float = 1,
        min_train_nodes: int | None = None,
        min_evaluate_nodes: int | None = None,
        min_available_nodes: int = 2,
        weighted_by_key: str | None = None,
        arrayrecord_key: str = "arrays",
        configrecord_key: str = "config",
        train_metrics_aggr_fn: MetricsFunction | None = None,
        evaluate_metrics_aggr_fn: MetricsFunction | None = None,
    ) -> None:
        least = min(2, min_available_nodes)
        super().__init__(
            fraction_train,
            fraction_evaluate,
            least if min_train_nodes is None else min_train_nodes,
            least if min_evaluate_nodes is None else min_evaluate_nodes,
            min_available_nodes,
            weighted_by_key or "num-examples",
            arrayrecord_key,
            configrecord_key,
            train_metrics_aggr_fn,
            evaluate_metrics_aggr_fn,
        )
        chosen = own_defense(defense)
        if isinstance(chosen, Evidence):
            chosen = chosen.model_copy(update=_EVIDENCE_OPTIONS)
        if (predict is None) != (labels is None):
            raise FedfireError("A reference set needs both predict and labels; pass both or none.")
        if rule_of(chosen).needs_server_update and not server_train:
            raise FedfireError("This defense compares with the server's update; pass server_train.")
        self._predict, self._server_train, self._statistics = predict, server_train, statistics
        self._aggregator = Aggregator(
            chosen,
            seed,
            ReferenceSet(np.asarray(labels, np.int64), self._probabilities) if predict else None,
            server_update=self._server_update if server_train else None,
        )
        self._defense, self._trusts_all = defense, isinstance(chosen, fedavg.FedAvg)
        self._weighs = self._trusts_all or bool(weighted_by_key)
        self._metrics = {"train": train_metrics_aggr_fn, "evaluate": evaluate_metrics_aggr_fn}
        self._file = Path(state_file) if state_file else None
        resumed = self._file and self._file.exists() and State.read(self._file)
        self._state = resumed or State.initial(np.zeros(0, np.float32))
        self._rows: Matrix = np.empty((0, 0), np.float32)
        self._sent: dict[str, Message] = {}
        self.record: RoundRecord | None = None

    @property
    def evicted(self) -> dict[str, str]:
        """The reason for each eviction."""
        return {node: eviction.reason for node, eviction in self._state.evicted.items()}

    def reinstate(self, node: str | int) -> None:
        self._keep(self._state.reinstating(str(node)))

    def summary(self) -> None:
        super().summary()
        log.info("Defense %r", self._defense)

    def configure_train(
        self, server_round: int, arrays: ArrayRecord, config: ConfigRecord, grid: Grid
    ) -> list[Message]:
        self._model = DenseModel(arrays, self._statistics)
        weights = self._model.weights
        if self._state.round == 0:
            self._state = State.initial(weights)
        elif self._state.weights.size != weights.size:
            raise FedfireError("The defense's state is for a model of another size; start anew.")
        self._state = replace(self._state, weights=weights)
        if self._predict and (reference := self._aggregator.reference) and not self.record:
            _check_probabilities(np.asarray(self._predict(arrays)), reference.labels)
        return self._instruct(server_round, arrays, config, grid, "train")

    def aggregate_train(
        self, server_round: int, replies: Iterable[Message]
    ) -> tuple[ArrayRecord | None, MetricRecord | None]:
        received = by_sender(self._sent, replies)
        if not received:
            return None, None
        shape = (len(received), self._model.weights.size)
        if self._rows.shape != shape:  # Fresh pages would cost more than most rules do.
            self._rows = np.empty(shape, np.float32)
        admission = admit(received, self._model.read_update, self._rows)
        contents = {name: received[name][0].content for name in admission.names}
        state = self._set_aside_what_is_not_trained(admission) if contents else self._state
        outcome = self._aggregator.decide(state, admission)
        if outcome and self._weighs:
            counts = example_counts(list(contents.values()), self.weighted_by_key)
            outcome = outcome[0], self._weighed(outcome[1], counts)
        state, self.record = self._aggregator.apply(state, admission, outcome)
        self._keep(state)
        log.info("%s", self.record.describe())
        if not contents:
            return None, None
        trusted = [own for name, own in contents.items() if name not in state.evicted]
        return self._model.arrays(state.weights, self._constants), self._combined(trusted, "train")

    def configure_evaluate(
        self, server_round: int, arrays: ArrayRecord, config: ConfigRecord, grid: Grid
    ) -> list[Message]:
        return self._instruct(server_round, arrays, config, grid, "evaluate")

    def aggregate_evaluate(
        self, server_round: int, replies: Iterable[Message]
    ) -> MetricRecord | None:
        if not (received := by_sender(self._sent, replies).values()):
            return None
        answers = [own[0].content for own in received if len(own) == 1 and own[0].has_content()]
        return self._combined(answers, "evaluate")

    def _set_aside_what_is_not_trained(self, admission: Admission) -> State:
        """Zeroes the updates' constants and statistics; the state gets the median statistics.

        A site with brighter pictures has other statistics, and that is no harm.
        """
        model, updates = self._model, admission.updates
        majority = len(updates) if self._trusts_all else len(updates) // 2 + 1
        self._constants = model.unchanged(updates, majority)
        weights, self._untrained = model.weights.copy(), model.columns([])
        if not self._trusts_all:
            statistics = model.columns(model.statistics)
            weights[statistics] -= np.median(updates[:, statistics], axis=0)
            self._untrained = model.columns([*model.statistics, *self._constants])
            updates[:, self._untrained] = 0
        previous = self._state.previous.copy()
        previous[self._untrained] = 0
        return replace(self._state, weights=weights, previous=previous)

    def _weighed(self, decision: Decision, counts: Doubles) -> Decision:
        """Nodes give their own counts, so a defense lets none of them count for very much."""
        if not decision.weighs_nodes:
            return decision
        if not self._trusts_all:
            counts = np.minimum(counts, _LARGEST_COUNT * np.median(counts))
        weights = decision.node_weights
        if not (total := weights @ counts) > 0:
            return decision
        return replace(decision, weights=weights * counts * weights.sum() / total, mixing=None)

    def _probabilities(self, weights: Vector) -> Matrix:
        assert self._predict
        return np.asarray(self._predict(self._model.arrays(weights, self._constants)))

    def _server_update(self, _: State) -> Vector:
        assert self._server_train
        model = self._model
        trained = self._server_train(model.arrays(model.weights))
        update = model.weights - model.layout.join({k: a.numpy() for k, a in trained.items()})
        update[self._untrained] = 0
        return update

    def _combined(self, contents: Sequence[RecordDict], kind: str) -> MetricRecord:
        return combined_metrics(contents, self._metrics[kind], self.weighted_by_key)

    def _instruct(
        self, server_round: int, arrays: ArrayRecord, config: ConfigRecord, grid: Grid, kind: str
    ) -> list[Message]:
        config = ConfigRecord({**config, "server-round": server_round})
        content = RecordDict({self.arrayrecord_key: arrays, self.configrecord_key: config})
        self._sent = {
            str(id): instruction(grid, id, kind, content, str(server_round))
            for id in self._sample(grid, kind)
        }
        return list(self._sent.values())

    def _sample(self, grid: Grid, kind: str) -> list[int]:
        """Evicted nodes count as available, or the wait for enough of them might never end."""
        fraction, least = self.fraction_train, self.min_train_nodes
        if kind == "evaluate":
            fraction, least = self.fraction_evaluate, self.min_evaluate_nodes
        if not fraction:
            return []
        while len(ids := sorted(grid.get_node_ids())) < max(least, self.min_available_nodes):
            time.sleep(0.2)
        retained = [id for id in ids if str(id) not in self._state.evicted]
        order = stream(self._aggregator.seed, kind, self._state.round).permutation(len(retained))
        return [retained[row] for row in sorted(order[: max(least, int(fraction * len(retained)))])]

    def _keep(self, state: State) -> None:
        self._state = state
        if self._file:
            write_atomically(self._file, state.pack())


def _check_probabilities(answers: Matrix, labels: ArrayLike) -> None:
    labels = np.asarray(labels)
    is_table = answers.ndim == 2 and labels.shape == (len(answers),) and labels.size
    if not is_table or not np.isin(labels, range(answers.shape[1])).all():
        raise FedfireError(
            f"predict gives the shape {answers.shape} for {labels.size} labels; it must give a row "
            "for each label and a column for each class, and the labels must count from 0."
        )
    if not (answers.min() >= 0 and np.allclose(answers.sum(axis=1), 1, atol=0.01)):
        raise FedfireError(
            "The rows that predict gives are not probabilities; if they are logits, apply softmax."
        )
