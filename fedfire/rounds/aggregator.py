"""Measures, decides and applies: the only place where the model and the state change."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Self, TypeAlias

import numpy as np

from fedfire.core.arrays import Integers, Matrix, Vector
from fedfire.core.determinism import one_thread, stream
from fedfire.defenses.base import Defense
from fedfire.defenses.chain import create_defense
from fedfire.defenses.decision import Decision
from fedfire.defenses.reference import Reference
from fedfire.defenses.round import Audit, Round
from fedfire.model.heads.examples import Examples
from fedfire.model.heads.network import Network
from fedfire.rounds.admit import Admission
from fedfire.rounds.heterogeneity import heterogeneity
from fedfire.rounds.optimizer import ServerOptimizer
from fedfire.rounds.record import RoundRecord
from fedfire.rounds.selection import median_rates, with_validation
from fedfire.rounds.state import Eviction, State
from fedfire.training.tasks.base import Task

Outcome: TypeAlias = tuple[Round, Decision]


@dataclass(frozen=True)
class ReferenceSet:
    """Labelled examples. ``predict`` gives their class probabilities under some weights."""

    labels: Integers
    predict: Callable[[Vector], Matrix]

    @classmethod
    def of(cls, network: Network, examples: Examples) -> Self:
        features = np.ascontiguousarray(examples.plain)
        return cls(examples.labels, lambda weights: network.probabilities(weights, features))

    def trials(self, state: State, optimizer: ServerOptimizer) -> Reference:
        """The examples as a defense sees them: it tries steps from this state."""

        def predict_after(step: Vector) -> Matrix:
            weights, _ = optimizer.step(state, step)
            return self.predict(weights)

        return Reference(self.labels, predict_after)


@dataclass(frozen=True)
class Aggregator:
    """A pure function from a state and the admitted updates to the next state.

    ``server_update`` trains on the reference set from a state, for the rules that ask.
    """

    defense: Defense
    seed: int = 0
    reference: ReferenceSet | None = None
    optimizer: ServerOptimizer = field(default_factory=ServerOptimizer)
    nodes: int = 1
    server_update: Callable[[State], Vector] | None = None

    @classmethod
    def of(cls, task: Task) -> Self:
        settings = task.settings
        return cls(
            create_defense(settings.defense),
            settings.seed,
            ReferenceSet.of(task.network, task.reference) if task.reference else None,
            ServerOptimizer.of(settings),
            settings.nodes,
            partial(_train_on_reference, task),
        )

    def round(self, state: State, names: Sequence[str], updates: Matrix) -> Round:
        reference = self.reference.trials(state, self.optimizer) if self.reference else None
        return Round(
            state.round + 1,
            self.seed,
            names,
            updates,
            state.previous,
            state.memory,
            reference,
            server_update=partial(self.server_update, state) if self.server_update else None,
        )

    def conclude(self, state: State, admission: Admission) -> tuple[State, RoundRecord]:
        return self.apply(state, admission, self.decide(state, admission))

    def decide(
        self, state: State, admission: Admission, audit: Audit | None = None
    ) -> Outcome | None:
        """None if no update was admitted."""
        if not admission.names:
            return None
        round = replace(self.round(state, admission.names, admission.updates), audit=audit)
        with one_thread(), np.errstate(all="ignore"):
            return round, self.defense.decide(round)

    def apply(
        self, state: State, admission: Admission, outcome: Outcome | None
    ) -> tuple[State, RoundRecord]:
        number = state.round + 1
        names = list(admission.names)
        record = RoundRecord(round=number, admitted=names, rejected=dict(admission.rejected))
        if not outcome:
            return replace(state, round=number), record

        round, decision = outcome
        with np.errstate(all="ignore"):
            aggregate = decision.aggregate(round)
            weights, moments = self.optimizer.step(state, aggregate)

        trusted = [
            metadata
            for name, metadata in admission.metadata.items()
            if name not in decision.evictions
        ]
        validation = median_rates([metadata.validation for metadata in trusted], self.nodes)
        evictions = {
            name: Eviction(round=number, reason=reason)
            for name, reason in decision.evictions.items()
        }
        memory = {**state.memory, **decision.memory}
        after = replace(
            with_validation(state, validation, evicts=bool(evictions)),
            round=number,
            weights=weights,
            previous=aggregate,
            moments=moments,
            memory={name: memory[name] for name in memory if name not in evictions},
            evicted={**state.evicted, **evictions},
            credited={**state.credited, **dict.fromkeys(names, number)},
        )

        shares = decision.node_weights.round(6).tolist() if decision.weighs_nodes else []
        details = {
            "weights": dict(zip(names, shares, strict=False)),
            "suspects": dict(decision.suspects),
            "evictions": dict(decision.evictions),
            "chosen": decision.chosen,
            "validation": validation,
            "heterogeneity": heterogeneity([metadata.weight_norms for metadata in trusted]),
            "payload_bytes": dict(admission.payload_bytes),
        }
        return after, record.model_copy(update=details)


def _train_on_reference(task: Task, state: State) -> Vector:
    if not task.reference:  # A federation may have no public images.
        return np.zeros_like(state.weights)
    random = stream(task.settings.seed, "server", state.round + 1, "training")
    result = task.train(state.weights, partial(task.reference_sampler(), random), random)
    return (state.weights - result.weights).astype(np.float32, copy=False)
