"""Puts the forgeries of omniscient attackers in place of their replies, on the way."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fedfire.attacks.base import Insight, OmniscientAttack, Rehearsal
from fedfire.core.arrays import Integers, Matrix, Vector
from fedfire.core.determinism import one_thread, stream
from fedfire.defenses.chain import rule_of
from fedfire.defenses.evidence import Evidence
from fedfire.model.heads.examples import Examples
from fedfire.model.heads.training import NO_DROPOUT, LocalResult, balancing
from fedfire.rounds.admit import Replies
from fedfire.rounds.aggregator import Aggregator, ReferenceSet
from fedfire.rounds.client import Client
from fedfire.rounds.messages import TrainMetadata, TrainReply, TrainRequest
from fedfire.rounds.state import State
from fedfire.training.tasks.base import Task


class ColludingClient(Client):
    """A client that skips its training once all its updates will be replaced by forgeries."""

    def _train_locally(self, request: TrainRequest) -> LocalResult:
        if self.attacks.only_forges_from(request.round):
            return LocalResult(request.weights, [0])
        return super()._train_locally(request)


@dataclass(frozen=True)
class Collusion:
    """The attackers of a simulation, who see a round's replies and replace their own.

    Forgeries pass through the codec like any update, with an honest node's weight norms.
    """

    task: Task

    def __call__(self, state: State, replies: Replies) -> Replies:
        attack = self.task.settings.attack_plan.at(state.round + 1)
        sent = {
            name: messages[0]
            for name, messages in sorted(replies.items())
            if messages and isinstance(messages[0], TrainReply)
        }
        forgers = [name for name in sent if name in self.task.settings.attacker_names]
        if not isinstance(attack, OmniscientAttack) or len(forgers) in {0, len(sent)}:
            return replies

        with one_thread(), np.errstate(all="ignore"):
            forged = attack.forge(self._insight(state, sent, forgers))
            payloads = self._payloads(forged, len(forgers))

        honest = next(reply for name, reply in sent.items() if name not in forgers)
        norms = TrainMetadata.model_validate_json(honest.metadata).weight_norms
        with_forgeries = dict(replies)
        for name, payload in zip(forgers, payloads, strict=True):
            with_forgeries[name] = [TrainReply(_claiming(norms, sent[name]), payload)]
        return with_forgeries

    def _insight(self, state: State, sent: dict[str, TrainReply], forgers: list[str]) -> Insight:
        task = self.task
        names = list(sent)
        updates = np.stack([self._decoded(reply.payload) for reply in sent.values()])
        forging = np.isin(names, forgers)

        def rehearse(forged: Matrix) -> Rehearsal:
            payloads = self._payloads(forged, len(forgers))
            updates[forging] = [self._decoded(payload) for payload in payloads]
            round = self._aggregator.round(state, names, updates)
            decision = self._aggregator.defense.decide(round)
            return Rehearsal(decision, decision.aggregate(round))

        def gradient(examples: Examples, step: Vector, labels: Integers) -> Vector:
            weights = self._aggregator.optimizer.step(state, step)[0]
            result = np.zeros_like(step)
            if examples:
                importance = balancing(examples.labels)
                task.network.gradient(
                    weights, examples.plain, labels, importance, NO_DROPOUT, result
                )
            return result

        rule = rule_of(self._aggregator.defense)
        return Insight(
            nodes=len(names),
            attackers=len(forgers),
            data=ReferenceSet.of(task.network, self._data).trials(
                state, self._aggregator.optimizer
            ),
            random=stream(task.settings.seed, "collusion", state.round + 1),
            honest=updates[~forging],
            honest_names=[name for name in names if name not in forgers],
            previous=state.previous,
            rehearse=rehearse,
            gradient=lambda step, labels: gradient(self._data, step, labels),
            reference_gradient=lambda step: gradient(task.reference, step, task.reference.labels),
            unseen=self._unseen,
            length_earns_room=isinstance(rule, Evidence),
        )

    def _payloads(self, forged: Matrix, count: int) -> list[bytes]:
        """One for each of so many forgers, who may all send the same."""
        rows = np.atleast_2d(forged).astype(np.float32, copy=False)
        payloads = [self.task.codec.encode(row, self.task.network.layout) for row in rows]
        return payloads * (count // len(payloads))

    def _decoded(self, payload: bytes) -> Vector:
        return self.task.codec.decode(payload, self.task.network.layout)

    def _unseen(self, direction: Vector) -> Vector:
        """First-layer weights at right angles to every reference example change none of them."""
        layout = self.task.network.layout
        unseen = np.zeros_like(direction)
        for name, basis in self._reference_bases.items():
            weights = layout.split(direction)[name]
            layout.split(unseen)[name][:] = weights - (weights @ basis) @ basis.T
        return unseen

    @cached_property
    def _aggregator(self) -> Aggregator:
        return Aggregator.of(self.task)

    @cached_property
    def _data(self) -> Examples:
        """The attackers' own examples."""
        settings = self.task.settings
        numbers = [settings.node_names.index(name) for name in settings.attacker_names]
        return self.task.pooled(numbers)

    @cached_property
    def _reference_bases(self) -> dict[str, Matrix]:
        """For each first layer. A convolution has none: it shares its weights among the inputs."""
        return {
            f"{layer}.weight": np.linalg.qr(self.task.reference.plain[:, columns].T)[0]
            for layer, columns in self.task.network.input_layers.items()
        }


def _claiming(norms: list[float], reply: TrainReply) -> bytes:
    """The reply's metadata, with these weight norms."""
    metadata = TrainMetadata.model_validate_json(reply.metadata)
    return metadata.model_copy(update={"weight_norms": norms}).model_dump_json().encode()
