"""Puts the forgeries of omniscient attackers in place of their replies, on the way."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fedfire.arrays import Integers, Matrix, Vector
from fedfire.attacks.base import Insight, OmniscientAttack, Rehearsal
from fedfire.determinism import one_thread, stream
from fedfire.learning.examples import Examples
from fedfire.learning.head import Head
from fedfire.rounds.admit import Replies
from fedfire.rounds.messages import TrainReply
from fedfire.rounds.state import State
from fedfire.tasks.base import Setup


@dataclass(frozen=True)
class Collusion:
    """``data`` is the attackers' own images. Forgeries pass through the codec like any update."""

    kit: Setup
    attackers: Sequence[str]
    data: Examples

    def __call__(self, state: State, reports: Replies) -> Replies:
        attack = self.kit.settings.attack_plan.at(state.round + 1)
        sent = {
            n: own[0]
            for n, own in sorted(reports.items())
            if own and isinstance(own[0], TrainReply)
        }
        forgers = [name for name in sent if name in self.attackers]
        if not isinstance(attack, OmniscientAttack) or len(forgers) in {0, len(sent)}:
            return reports
        with one_thread(), np.errstate(all="ignore"):
            forged = attack.forge(self._insight(state, sent, forgers))
            payloads = self._payloads(forged, len(forgers))
        forgeries = zip(forgers, payloads, strict=True)
        return {**reports, **{n: [TrainReply(sent[n].statement, p)] for n, p in forgeries}}

    def _insight(self, state: State, sent: dict[str, TrainReply], forgers: list[str]) -> Insight:
        kit, names = self.kit, list(sent)
        updates = np.stack([self._decoded(report.payload) for report in sent.values()])
        forging = np.isin(names, forgers)

        def rehearse(forged: Matrix) -> Rehearsal:
            payloads = self._payloads(forged, len(forgers))
            updates[forging] = [self._decoded(payload) for payload in payloads]
            round = kit.aggregator.round(state, names, updates)
            decision = kit.aggregator.defense.decide(round)
            return Rehearsal(decision, decision.aggregate(round))

        def gradient(examples: Examples, step: Vector, labels: Integers) -> Vector:
            weights, result = kit.aggregator.optimizer.step(state, step)[0], np.zeros_like(step)
            if examples:
                importance = (1 / np.bincount(examples.labels)[examples.labels]).astype(np.float32)
                no_dropout = np.ones((1, 1), np.float32)
                kit.head.gradient(weights, examples.plain, labels, importance, no_dropout, result)
            return result

        return Insight(
            nodes=len(names),
            attackers=len(forgers),
            data=kit.aggregator.trials(state, kit.probe(self.data)),
            random=stream(kit.settings.seed, "collusion", state.round + 1),
            honest=updates[~forging],
            honest_names=[name for name in names if name not in forgers],
            previous=state.previous,
            rehearse=rehearse,
            gradient=lambda step, labels: gradient(self.data, step, labels),
            reference_gradient=lambda step: gradient(kit.reference, step, kit.reference.labels),
            unseen=self._unseen,
        )

    def _payloads(self, forged: Matrix, count: int) -> list[bytes]:
        rows = np.atleast_2d(forged).astype(np.float32, copy=False)
        payloads = [self.kit.codec.encode(row, self.kit.head.layout) for row in rows]
        return payloads * (count // len(payloads))

    def _decoded(self, payload: bytes) -> Vector:
        return self.kit.codec.decode(payload, self.kit.head.layout)

    def _unseen(self, direction: Vector) -> Vector:
        """First-layer weights at right angles to every reference example change none of them."""
        layout, unseen = self.kit.head.layout, np.zeros_like(direction)
        if not isinstance(self.kit.head, Head):
            return unseen  # A convolution shares its weights among the inputs.
        weights, basis = layout.split(direction)["hidden.weight"], self._reference_basis
        layout.split(unseen)["hidden.weight"][:] = weights - (weights @ basis) @ basis.T
        return unseen

    @cached_property
    def _reference_basis(self) -> Matrix:
        return np.linalg.qr(self.kit.reference.plain.T)[0].astype(np.float32)
