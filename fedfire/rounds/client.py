"""A node's half of a round: validate, train, (attack), compress."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from fedfire.arrays import Vector
from fedfire.attacks.base import Attack, LocalView
from fedfire.attacks.plan import AttackPlan
from fedfire.data.manifest import Entry, class_numbers
from fedfire.determinism import one_thread, stream
from fedfire.learning.examples import Examples
from fedfire.learning.metrics import Rates
from fedfire.learning.training import Epoch, LocalResult, train_locally
from fedfire.rounds.aggregator import ReferenceSet
from fedfire.rounds.client_state import ClientState, ClientStateFile
from fedfire.rounds.heterogeneity import resample
from fedfire.rounds.messages import TrainMetadata, TrainReply
from fedfire.rounds.state import State
from fedfire.tasks.base import DrawEpoch, Setup
from fedfire.vision.backbone import Backbone
from fedfire.vision.cache import cached_features
from fedfire.vision.views import ALL_VIEWS, PLAIN


def examples_of(entries: Sequence[Entry], backbone: Backbone, *, altered: bool = False) -> Examples:
    """In order of content, so that names and paths cannot change a result."""
    ordered = sorted(entries, key=lambda entry: entry.sha256)
    features = cached_features(backbone, ordered, ALL_VIEWS if altered else (PLAIN,))
    return Examples(features, class_numbers(ordered))


@dataclass(frozen=True)
class Client:
    name: str
    kit: Setup
    training: Examples
    validation: Examples
    client_state_file: ClientStateFile
    attacks: AttackPlan = field(default_factory=AttackPlan)

    def validate(self, round: int, weights: Vector) -> Rates:
        with one_thread(), np.errstate(all="ignore"):
            rates = self.kit.rates(weights, self.validation)
        return self.attacks.at(round).report_validation(rates)

    def train(self, round: int, weights: Vector, credited: int) -> TrainReply | None:
        """The same arguments give the same report, so a round can safely be asked for again."""
        if not self.training:
            return None
        attack, before = self.attacks.at(round), self.client_state_file.load(credited)
        with one_thread(), np.errstate(all="ignore"):
            result = self._train(round, weights, attack)
            update, after = self._with_momentum(
                (weights - result.weights).astype(np.float32), before
            )
            if (sent := attack.tamper(update, self._local_view(round, weights))) is None:
                return None
            payload, residual = self._compress(sent, before)
        self.client_state_file.save(round, before, {**after, **residual})
        statement = TrainMetadata(
            round=round,
            examples=len(self.training),
            validation=self.validate(round, weights),
            weight_norms=resample(result.weight_norms),
        )
        return TrainReply(statement.model_dump_json().encode(), payload)

    def _train(self, round: int, weights: Vector, attack: Attack) -> LocalResult:
        settings = self.kit.settings
        random = stream(settings.seed, self.name, round, "training")

        def draw_epoch() -> Epoch:
            features, labels = self._draw_epoch(random)
            return features, attack.relabel(labels, self.kit.head.classes)

        return train_locally(self.kit.head, weights, draw_epoch, settings, random)

    def _with_momentum(self, update: Vector, carry: ClientState) -> tuple[Vector, ClientState]:
        if not (beta := self.kit.settings.client_momentum):
            return update, {}
        momentum = beta * carry.get("momentum", update) + (1 - beta) * update
        return momentum, {"momentum": momentum}

    def _compress(self, update: Vector, carry: ClientState) -> tuple[bytes, ClientState]:
        codec, layout = self.kit.codec, self.kit.head.layout
        if not codec.error_feedback:
            return codec.encode(update, layout), {}
        owed = update + carry.get("residual", 0)
        payload = codec.encode(owed, layout)
        return payload, {"residual": owed - codec.decode(payload, layout)}

    def _local_view(self, round: int, weights: Vector) -> LocalView:
        settings = self.kit.settings
        return LocalView(
            settings.nodes,
            max(1, settings.attackers),
            self.kit.aggregator.trials(State.initial(weights), self._own_probe),
            stream(settings.seed, self.name, round, "attack"),
        )

    @cached_property
    def _own_probe(self) -> ReferenceSet:
        return self.kit.probe(self.training)

    @cached_property
    def _draw_epoch(self) -> DrawEpoch:
        return self.kit.sampler(self.training)
