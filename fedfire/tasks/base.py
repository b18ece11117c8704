"""What a round needs to know of its task, be that fire or one of the research tasks."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property
from typing import TypeAlias

import numpy as np

from fedfire.arrays import Vector
from fedfire.compression import CODECS
from fedfire.compression.codec import Codec
from fedfire.config import Experiment
from fedfire.defenses.chain import create_defense
from fedfire.determinism import stream
from fedfire.learning.examples import Examples
from fedfire.learning.metrics import Rates
from fedfire.learning.network import Network
from fedfire.learning.training import Epoch
from fedfire.rounds.aggregator import Aggregator, ReferenceSet
from fedfire.rounds.optimizer import ServerOptimizer
from fedfire.rounds.state import State

DrawEpoch: TypeAlias = Callable[[np.random.Generator], Epoch]


class Setup(ABC):
    """``reference`` is for the defense."""

    settings: Experiment
    reference: Examples

    @property
    @abstractmethod
    def head(self) -> Network:
        """The part of the model that is trained."""

    @property
    @abstractmethod
    def fingerprint(self) -> str:
        """Names the inputs of ``head``, on which all parties must agree."""

    @abstractmethod
    def sampler(self, training: Examples) -> DrawEpoch: ...

    def rates(self, weights: Vector, validation: Examples) -> Rates:
        """What a node reports of a model. With nothing reported, the last model is selected."""
        return Rates()

    def accuracy(self, weights: Vector) -> float | None:
        """On the server's own validation examples, if it has any. It is only recorded."""
        return None

    @cached_property
    def codec(self) -> Codec:
        return CODECS.create(self.settings.compression)

    @cached_property
    def aggregator(self) -> Aggregator:
        settings = self.settings
        return Aggregator(
            create_defense(settings.defense),
            settings.seed,
            self.probe(self.reference) if self.reference else None,
            ServerOptimizer(settings.server_learning_rate, settings.algorithm == "fedadam"),
            settings.nodes,
        )

    def initial_state(self) -> State:
        return State.initial(self.head.initial_weights(stream(self.settings.seed, "weights")))

    def probe(self, examples: Examples) -> ReferenceSet:
        features = np.ascontiguousarray(examples.plain)
        return ReferenceSet(
            examples.labels, lambda weights: self.head.probabilities(weights, features)
        )
