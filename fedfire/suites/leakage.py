"""A curious member attacks the updates that it receives in a simulation.

Each site's candidates are in or out by a coin each, so the budget's bound holds for the figure.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Self

import numpy as np
from numpy.typing import NDArray

from fedfire.core.arrays import Doubles, Vector
from fedfire.core.determinism import one_thread, stream
from fedfire.core.errors import FedfireError
from fedfire.flower.client_app import Participant
from fedfire.model.heads.examples import Examples
from fedfire.privacy.inference import (
    FALSE_POSITIVE_RATE,
    contributions,
    recovery_likeness,
    true_positive_rate,
)
from fedfire.privacy.training import UnitGradients
from fedfire.privacy.units import Unit, single_units
from fedfire.privacy.whitening import Coordinates
from fedfire.rounds.admit import Replies
from fedfire.rounds.client import Client
from fedfire.rounds.messages import TrainReply
from fedfire.rounds.state import State
from fedfire.training.simulation.clients import SimulatedClients

if TYPE_CHECKING:
    from flwr.app import Context

INFERENCES = ("membership", "canaries", "embedding")

_CANARIES = 50
_MAX_CANDIDATES = 1000
_UNITS_OF_A_SMALL_SITE = 2


class CuriousMember:
    """A member who makes one of the ``INFERENCES`` from the other sites' updates.

    It knows the candidates, the public examples, and which sites are private.
    """

    def __init__(self, inference: str) -> None:
        self._inference = inference
        self._clients = SimulatedClients()
        self._targets: dict[str, _Target] = {}

    def participant(self, context: "Context") -> Participant:
        client = self._clients.of(context)
        if client.name not in self._targets:
            self._targets[client.name] = _Target.of(client, self._inference)
        return Participant(self._targets[client.name].client)

    def receive(self, state: State, replies: Replies) -> None:
        for name, received in replies.items():
            reply = received[0] if received else None
            if isinstance(reply, TrainReply) and reply.payload:
                target = self._targets[name]
                task = target.client.task
                update = task.codec.decode(reply.payload, task.network.layout)
                target.received.append((state.weights, update))

    def figures(self) -> dict[str, float]:
        targets = [target for target in self._targets.values() if target.received and target.units]
        if not any(target.is_member.any() and not target.is_member.all() for target in targets):
            raise FedfireError("The sites have too few examples to attack; use fewer nodes.")

        attack = _Target.likeness if self._inference == "embedding" else _Target.contributions
        with one_thread():
            scores = np.concatenate([attack(target) for target in targets])
        is_member = np.concatenate([target.is_member for target in targets])
        figures = {"true-positives": true_positive_rate(scores[is_member], scores[~is_member])}

        settings = targets[0].client.task.settings
        budgets = [settings.budget_of(node) for node in range(settings.nodes)]
        bounds = [
            budget.max_true_positive_rate(FALSE_POSITIVE_RATE) for budget in budgets if budget
        ]
        if len(bounds) == settings.nodes and not settings.attackers:
            figures["bound"] = max(bounds)
        return figures


@dataclass(frozen=True)
class _Target:
    """A site under attack. Of the candidate ``units`` of ``examples``, it has the members."""

    client: Client
    examples: Examples
    units: Sequence[Unit]
    is_member: NDArray[np.bool_]
    received: list[tuple[Vector, Vector]] = field(default_factory=list)

    @classmethod
    def of(cls, client: Client, inference: str) -> Self:
        random = stream(client.task.settings.seed, client.name, "candidates")
        examples = client.data.training
        real_units = list(client.data.units)
        if inference == "canaries" and real_units:
            kept = list(real_units)
            candidates = single_units(range(len(examples), len(examples) + _CANARIES))
            examples = _with_canaries(client, random)
        else:
            # Without a budget, a site that was left without examples would abstain.
            kept = real_units[:1]
            candidates = real_units[1 : 1 + _MAX_CANDIDATES]

        share = 0.5
        if inference == "embedding" and candidates:
            share = min(share, (_UNITS_OF_A_SMALL_SITE - 1) / len(candidates))
        is_member = random.random(len(candidates)) < share
        kept += [unit for unit, is_in in zip(candidates, is_member, strict=True) if is_in]

        site = _training_on(client, examples, kept)
        return cls(site, examples, candidates, is_member)

    def contributions(self) -> Doubles:
        coordinates = self._coordinates
        total = np.zeros(len(self.units))
        gradients = UnitGradients(coordinates, self.examples, self.units)
        for weights, update in self.received:
            whitened = coordinates.to_whitened(update)[coordinates.trained]
            candidates = np.stack(list(map(gradients.at(weights), range(len(self.units)))))
            total += contributions(candidates, whitened, is_noisy=bool(self.client.ledger))
        return total / math.sqrt(len(self.received))

    def likeness(self) -> Doubles:
        """Of each candidate to the embedding that is recovered without them."""
        task = self.client.task
        coordinates = self._coordinates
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
        candidates = np.stack([inputs[unit.rows].mean(axis=0) for unit in self.units])
        return recovery_likeness(np.stack(rows), public, candidates)

    @cached_property
    def _coordinates(self) -> Coordinates:
        """Those in which the site took its steps."""
        task = self.client.task
        if self.client.ledger:
            return task.private_coordinates
        return Coordinates(task.network, self.examples.plain[:0], task.private_coordinates.trained)


def _training_on(client: Client, examples: Examples, units: Sequence[Unit]) -> Client:
    """The client, with these units of the examples as all its training data."""
    rows: list[int] = []
    moved = []
    for unit in units:
        moved.append(replace(unit, rows=len(rows) + np.arange(len(unit.rows))))
        rows += unit.rows.tolist()
    training = Examples(examples.features[rows], examples.labels[rows])
    data = replace(client.data, training=training, related=moved)
    return replace(client, data=data)


def _with_canaries(client: Client, random: np.random.Generator) -> Examples:
    """Unlike any picture and each other, and labelled as the first model does not expect."""
    task = client.task
    real = client.data.training
    features = real.plain.reshape(len(real), -1)
    drawn = random.normal(features.mean(0), features.std(0), (_CANARIES, features.shape[1]))
    canaries = drawn.astype(np.float32)

    expected = task.network.probabilities(task.initial_weights(), canaries)
    labels = expected[:, : task.opposed_classes].argmin(axis=1)
    views = canaries[:, None].repeat(real.features.shape[1], axis=1)
    return Examples(np.concatenate([real.features, views]), np.concatenate([real.labels, labels]))
