"""A curious member attacks the updates that it receives in a simulation.

Each site's candidates are in or out by a coin each, so the budget's bound holds for the figure.
"""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Self

import numpy as np
from numpy.typing import NDArray

from fedfire.core.arrays import Doubles, Integers, Vector
from fedfire.core.determinism import one_thread, stream
from fedfire.core.errors import FedfireError
from fedfire.flower.client import Participant
from fedfire.model.heads.examples import Examples
from fedfire.privacy.inference import (
    FALSE_POSITIVE_RATE,
    contributions,
    recovery_likeness,
    true_positive_rate,
)
from fedfire.privacy.training import UnitGradients
from fedfire.privacy.whitening import Coordinates
from fedfire.rounds.admit import Replies
from fedfire.rounds.client import Client
from fedfire.rounds.messages import TrainReply
from fedfire.rounds.state import State
from fedfire.training.simulation.clients import SimulatedClients

if TYPE_CHECKING:
    from flwr.app import Context

INFERENCES = ("membership", "canaries", "embedding")
_CANARIES, _MAX_CANDIDATES, _UNITS_OF_A_SMALL_SITE = 50, 1000, 2


class CuriousMember:
    """It knows the candidates, the public examples, and which sites are private."""

    def __init__(self, inference: str) -> None:
        self._inference, self._clients = inference, SimulatedClients()
        self._targets: dict[str, _Target] = {}

    def participant(self, context: "Context") -> Participant:
        client = self._clients.of(context)
        if client.name not in self._targets:
            self._targets[client.name] = _Target.of(client, self._inference)
        return Participant(self._targets[client.name].client)

    def receive(self, state: State, replies: Replies) -> None:
        for name, own in replies.items():
            if own and isinstance(own[0], TrainReply) and own[0].payload:
                task = self._targets[name].client.task
                update = task.codec.decode(own[0].payload, task.network.layout)
                self._targets[name].received.append((state.weights, update))

    def figures(self) -> dict[str, float]:
        targets = [own for own in self._targets.values() if own.received and own.units]
        if not any(own.is_member.any() and not own.is_member.all() for own in targets):
            raise FedfireError("The sites have too few examples to attack; use fewer nodes.")
        with one_thread():
            attack = _Target.likeness if self._inference == "embedding" else _Target.contributions
            scores = np.concatenate([attack(own) for own in targets])
        is_member = np.concatenate([own.is_member for own in targets])
        figures = {"true-positives": true_positive_rate(scores[is_member], scores[~is_member])}
        settings = targets[0].client.task.settings
        budgets = [own for node in range(settings.nodes) if (own := settings.budget_of(node))]
        if len(budgets) == settings.nodes and not settings.attackers:
            figures["bound"] = max(
                own.max_true_positive_rate(FALSE_POSITIVE_RATE) for own in budgets
            )
        return figures


@dataclass(frozen=True)
class _Target:
    """A site. Of the candidate ``units``, which are rows of ``examples``, it has the members."""

    client: Client
    examples: Examples
    units: list[Integers]
    footage: frozenset[int]
    is_member: NDArray[np.bool_]
    received: list[tuple[Vector, Vector]] = field(default_factory=list)

    @classmethod
    def of(cls, client: Client, inference: str) -> Self:
        random = stream(client.task.settings.seed, client.name, "candidates")
        examples, own = client.data.training, client.data.rows_by_unit
        # A site that was left without examples would give that away by abstaining.
        kept, units = own[:1], own[1 : 1 + _MAX_CANDIDATES]
        if inference == "canaries" and own:
            kept, units = own, list(np.arange(len(examples), len(examples) + _CANARIES)[:, None])
            examples = _with_canaries(client, random)
        is_small = inference == "embedding" and units
        share = min(0.5, (_UNITS_OF_A_SMALL_SITE - 1) / len(units)) if is_small else 0.5
        is_member = random.random(len(units)) < share
        kept += [rows for rows, is_in in zip(units, is_member, strict=True) if is_in]
        rows = np.array([row for unit in kept for row in unit], np.int64)
        names = [str(number) for number, unit in enumerate(kept) for _ in unit]
        training = Examples(examples.features[rows], examples.labels[rows])
        footage = client.data.footage
        moved = frozenset(new for new, old in enumerate(rows.tolist()) if old in footage)
        data = replace(client.data, training=training, units=names, footage=moved)
        return cls(replace(client, data=data), examples, units, footage, is_member)

    def contributions(self) -> Doubles:
        coordinates, total = self._coordinates, np.zeros(len(self.units))
        gradients = UnitGradients(coordinates, self.examples, self.units, self.footage)
        for weights, update in self.received:
            own = coordinates.to_whitened(update)[coordinates.trained]
            candidates = np.stack(list(gradients.at(weights)))
            total += contributions(candidates, own, is_noisy=bool(self.client.ledger))
        return total / math.sqrt(len(self.received))

    def likeness(self) -> Doubles:
        """Of each candidate to the embedding that is recovered without them."""
        task, coordinates = self.client.task, self._coordinates
        if not task.network.input_layers:
            raise FedfireError(f"{task.settings.task} has no embeddings to recover.")
        *_, (layer, columns) = task.network.input_layers.items()
        rows = [
            task.network.layout.split(coordinates.to_whitened(update))[f"{layer}.weight"]
            for _, update in self.received
        ]
        known = (task.seeds or task.reference).features
        public = coordinates.inputs(np.concatenate(known))[:, columns]
        inputs = coordinates.inputs(self.examples.plain)[:, columns]
        candidates = np.stack([inputs[unit].mean(axis=0) for unit in self.units])
        return recovery_likeness(np.stack(rows), public, candidates)

    @cached_property
    def _coordinates(self) -> Coordinates:
        """Those in which the site took its steps."""
        task = self.client.task
        if self.client.ledger:
            return task.private_coordinates
        return Coordinates(task.network, self.examples.plain[:0], task.private_coordinates.trained)


def _with_canaries(client: Client, random: np.random.Generator) -> Examples:
    """Unlike any picture and each other, and labelled as the first model does not expect."""
    own, task = client.data.training, client.task
    features = own.plain.reshape(len(own), -1)
    drawn = random.normal(features.mean(0), features.std(0), (_CANARIES, features.shape[1]))
    canaries = drawn.astype(np.float32)
    expected = task.network.probabilities(task.initial_weights(), canaries)
    views = canaries[:, None].repeat(own.features.shape[1], axis=1)
    labels = expected[:, : task.opposed_classes].argmin(axis=1)
    return Examples(np.concatenate([own.features, views]), np.concatenate([own.labels, labels]))
