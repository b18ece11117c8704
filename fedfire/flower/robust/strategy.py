"""fedfire's defenses as a strategy for any Flower app."""

import logging
import time
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from flwr.app import ArrayRecord, ConfigRecord, Message, MetricRecord, RecordDict
from flwr.serverapp import Grid
from flwr.serverapp.strategy import FedAvg
from numpy.typing import ArrayLike

from fedfire.core.arrays import Doubles, Integers, Layout, Matrix, Vector
from fedfire.core.determinism import stream
from fedfire.core.errors import FedfireError, unknown
from fedfire.core.storage import write_atomically
from fedfire.defenses import averages
from fedfire.defenses.base import Defense, Rule
from fedfire.defenses.chain import Chain, rule_of
from fedfire.defenses.decision import Decision
from fedfire.defenses.evidence import Evidence
from fedfire.flower.grid import by_sender, instruction
from fedfire.flower.robust.dense import DenseModel
from fedfire.flower.robust.metrics import (
    MetricsFunction,
    combine_metrics,
    combine_metrics_by,
    example_shares,
)
from fedfire.flower.robust.replies import (
    Tensors,
    completed,
    completing_a_lone_reply,
    form_of,
    numeric_arrays,
    read_replies,
    to_record,
    usual_form,
)
from fedfire.rounds.admit import Admission, Rejection, admit
from fedfire.rounds.aggregator import Aggregator, ReferenceSet
from fedfire.rounds.messages import Phase
from fedfire.rounds.record import RoundRecord
from fedfire.rounds.state import State
from fedfire.training.settings.specs import resolve_defense

_MAX_TIMES_MEDIAN_SHARE = 2
_POLL_SECONDS = 0.2
# Replies are not compressed here, and the first class need not mean "no fire".
_EVIDENCE_DEFAULTS = {"strikes_hiding": False, "forgives_label_skew": True}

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
        min_nodes = min(2, min_available_nodes)
        super().__init__(
            fraction_train,
            fraction_evaluate,
            min_nodes if min_train_nodes is None else min_train_nodes,
            min_nodes if min_evaluate_nodes is None else min_evaluate_nodes,
            min_available_nodes,
            weighted_by_key or "num-examples",
            arrayrecord_key,
            configrecord_key,
            train_metrics_aggr_fn,
            evaluate_metrics_aggr_fn,
        )
        self.defense = _with_evidence_defaults(resolve_defense(defense))
        if (predict is None) != (labels is None):
            raise FedfireError("A reference set needs both predict and labels; pass both or none.")
        if rule_of(self.defense).needs_server_update and not server_train:
            raise FedfireError("This defense compares with the server's update; pass server_train.")

        self.record: RoundRecord | None = None
        self._predict = predict
        self._labels = None if labels is None else np.asarray(labels, np.int64)
        self._is_predict_checked = False
        self._server_train = server_train
        self._statistics = statistics
        self._seed = seed
        self._trusts_all = type(self.defense) is averages.FedAvg
        self._weighs_by_count = self._trusts_all or bool(weighted_by_key)
        self._metrics_functions = {
            "train": train_metrics_aggr_fn,
            "evaluate": evaluate_metrics_aggr_fn,
        }

        self._state_file = Path(state_file) if state_file else None
        self._state = State.initial(np.zeros(0, np.float32))
        if self._state_file and self._state_file.exists():
            self._state = State.read(self._state_file)

        self._available_nodes = 0
        self._instructions: dict[str, Message] = {}
        self._sent: Tensors = {}
        self._whole_model: Tensors = {}  # With the arrays that nodes have since kept to themselves.
        self._rows: Matrix = np.empty((0, 0), np.float32)

    @property
    def evicted(self) -> dict[str, str]:
        """The reason for each eviction."""
        return {node: eviction.reason for node, eviction in self._state.evicted.items()}

    def reinstate(self, node: str | int) -> None:
        self._keep(self._state.reinstating(str(node)))

    def summary(self) -> None:
        super().summary()
        log.info("Defense %r", self.defense)

    def configure_train(
        self, server_round: int, arrays: ArrayRecord, config: ConfigRecord, grid: Grid
    ) -> list[Message]:
        self._sent = numeric_arrays(arrays)
        self._whole_model = completed(self._sent, self._whole_model)
        if self.record is None:
            self._check_first_model()
        return self._instruct(server_round, arrays, config, grid, "train")

    def aggregate_train(
        self, server_round: int, replies: Iterable[Message]
    ) -> tuple[ArrayRecord | None, MetricRecord | None]:
        received = by_sender(self._instructions, replies)
        if not received:
            return None, None

        model, admission, trained = self._admit(received)
        if not admission.names:
            self._conclude(*Aggregator(self.defense).conclude(self._state, admission))
            return None, None

        contents = {node: received[node][0].content for node in admission.names}
        shares = example_shares(list(contents.values()), self.weighted_by_key)
        if self._trusts_all:
            self._defend(Aggregator(self.defense), model, admission, shares)
            tensors = model.mean(trained, shares)
        else:
            model.settle_untrained(trained, admission.updates, self._statistics)
            change = self._defend(self._aggregator(model), model, admission, shares)
            tensors = model.moved_by(change)

        retained = [contents[node] for node in contents if node not in self._state.evicted]
        return to_record(tensors), self._combine_metrics(retained, "train")

    def configure_evaluate(
        self, server_round: int, arrays: ArrayRecord, config: ConfigRecord, grid: Grid
    ) -> list[Message]:
        return self._instruct(server_round, arrays, config, grid, "evaluate")

    def aggregate_evaluate(
        self, server_round: int, replies: Iterable[Message]
    ) -> MetricRecord | None:
        contents = [
            messages[0].content
            for messages in by_sender(self._instructions, replies).values()
            if len(messages) == 1 and messages[0].has_content()
        ]
        return self._combine_metrics(contents, "evaluate")

    def _check_first_model(self) -> None:
        """Refuses a model without the named ``statistics``, or of another size than the state."""
        if self._state.round == 0:
            strangers = set(self._statistics or ()) - self._sent.keys()
            if strangers and self._sent:
                raise unknown("array", min(strangers), self._sent)
            return

        layout = DenseModel(form_of(self._sent), self._sent, [], Layout({})).layout
        stored_shapes = self._state.shapes
        if stored_shapes is None and self._state.weights.size == layout.size:
            stored_shapes = layout.shapes
        if stored_shapes is not None and stored_shapes.items() <= layout.shapes.items():
            self._state = replace(self._state, shapes=stored_shapes)
        elif self._state.weights.size:
            raise FedfireError(
                "The defense's state is for a model of another size; pass the arrays that its run "
                "ended with, or name a new state_file."
            )

    def _admit(
        self, received: Mapping[str, Sequence[Message]]
    ) -> tuple[DenseModel, Admission, list[Tensors]]:
        """The round's model, its updates, and the arrays of each node that was admitted."""
        replies = {node: read_replies(messages) for node, messages in received.items()}
        if self._available_nodes > 1:
            replies = completing_a_lone_reply(replies, self._sent)
        readable = {
            node: reply for node, reply in replies.items() if not isinstance(reply, Rejection)
        }
        voters = list(readable.values())
        form = usual_form(voters, self._sent)

        model = DenseModel(form, self._sent, voters, Layout(self._state.shapes or {}))
        shape = (len(replies), model.layout.size)
        if self._rows.shape != shape:  # Fresh pages would cost more than most rules do.
            self._rows = np.empty(shape, np.float32)
        admission = admit(
            {node: [reply] for node, reply in replies.items()}, model.read_update, self._rows
        )
        return model, admission, [readable[node] for node in admission.names]

    def _aggregator(self, model: DenseModel) -> Aggregator:
        if model.is_settled:
            return Aggregator(averages.FedAvg())

        aggregator = Aggregator(self.defense, self._seed)
        if self._labels is not None:
            reference = ReferenceSet(self._labels, partial(self._probabilities, model))
            if not self._is_predict_checked:
                no_change = np.zeros(model.layout.size, np.float32)
                _check_probabilities(reference.predict(no_change), self._labels)
                self._is_predict_checked = True
            aggregator = replace(aggregator, reference=reference)
        if self._server_train:
            aggregator = replace(aggregator, server_update=partial(self._server_update, model))
        return aggregator

    def _defend(
        self, aggregator: Aggregator, model: DenseModel, admission: Admission, shares: list[float]
    ) -> Vector:
        """Decides and records the round, and gives the change to the model."""
        # The model is the app's, in any precision, so the state's weights are only the change.
        no_change = np.zeros(model.layout.size, np.float32)
        state = replace(self._state, weights=no_change, previous=self._state.previous.copy())
        if state.shapes != model.layout.shapes:  # What the defense remembers is of other arrays.
            state = replace(state, shapes=model.layout.shapes, previous=no_change, memory={})
        model.clear_settled(state.previous)
        model.clear_settled(admission.updates)

        outcome = aggregator.decide(state, admission)
        if outcome and self._weighs_by_count:
            round, decision = outcome
            outcome = round, self._weighed(decision, np.array(shares))
        self._conclude(*aggregator.apply(state, admission, outcome))
        return self._state.weights

    def _weighed(self, decision: Decision, shares: Doubles) -> Decision:
        """Nodes give their own counts, so a defense lets none of them count for very much."""
        if not decision.weighs_nodes:
            return decision
        if not self._trusts_all:
            shares = np.minimum(shares, _MAX_TIMES_MEDIAN_SHARE * np.median(shares))
        weights = decision.node_weights
        total = weights @ shares
        if not total > 0:
            return decision
        return replace(decision, weights=weights * shares * weights.sum() / total, mixing=None)

    def _probabilities(self, model: DenseModel, change: Vector) -> Matrix:
        assert self._predict
        return np.asarray(self._predict(self._whole_model_after(model, change)))

    def _server_update(self, model: DenseModel, state: State) -> Vector:
        assert self._server_train
        trained = self._server_train(self._whole_model_after(model, state.weights))
        return model.update_to(numeric_arrays(trained))

    def _whole_model_after(self, model: DenseModel, change: Vector) -> ArrayRecord:
        return to_record(completed(model.moved_by(change), self._whole_model))

    def _combine_metrics(self, contents: Sequence[RecordDict], phase: Phase) -> MetricRecord | None:
        if not contents:
            return None
        function = self._metrics_functions[phase]
        if function:
            return combine_metrics_by(function, contents, self.weighted_by_key)
        return combine_metrics(contents, self.weighted_by_key, by_mean=self._trusts_all)

    def _instruct(
        self, server_round: int, arrays: ArrayRecord, config: ConfigRecord, grid: Grid, phase: Phase
    ) -> list[Message]:
        config = ConfigRecord({**config, "server-round": server_round})
        content = RecordDict({self.arrayrecord_key: arrays, self.configrecord_key: config})
        self._instructions = {
            str(node_id): instruction(grid, node_id, phase, content, str(server_round))
            for node_id in self._sample(grid, phase)
        }
        return list(self._instructions.values())

    def _sample(self, grid: Grid, phase: Phase) -> list[int]:
        """Evicted nodes count as available, or the wait for enough of them might never end."""
        fraction = self.fraction_train if phase == "train" else self.fraction_evaluate
        min_nodes = self.min_train_nodes if phase == "train" else self.min_evaluate_nodes
        if not fraction:
            return []

        needed = max(min_nodes, self.min_available_nodes)
        node_ids = sorted(grid.get_node_ids())
        while len(node_ids) < needed:
            time.sleep(_POLL_SECONDS)
            node_ids = sorted(grid.get_node_ids())
        self._available_nodes = len(node_ids)

        retained = [node_id for node_id in node_ids if str(node_id) not in self._state.evicted]
        count = max(min_nodes, int(fraction * len(retained)))
        order = stream(self._seed, phase, self._state.round).permutation(len(retained))
        return [retained[position] for position in sorted(order[:count])]

    def _conclude(self, state: State, record: RoundRecord) -> None:
        self._keep(state)
        self.record = record
        log.info("%s", record.describe())

    def _keep(self, state: State) -> None:
        self._state = state
        if self._state_file:
            write_atomically(self._state_file, state.pack())


def _with_evidence_defaults(defense: Defense) -> Defense:
    """Gives ``evidence`` the options for other apps, apart from those that the user has set."""
    rule = rule_of(defense)
    if not isinstance(rule, Evidence):
        return defense
    unset = _EVIDENCE_DEFAULTS.keys() - rule.model_fields_set
    rule = rule.model_copy(update={option: _EVIDENCE_DEFAULTS[option] for option in unset})
    return replace(defense, rule=rule) if isinstance(defense, Chain) else rule


def _check_probabilities(answers: Matrix, labels: Integers) -> None:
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
