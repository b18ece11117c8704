"""What an attack is, and what it may know."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np

from fedfire.core.arrays import Integers, Matrix, Vector
from fedfire.core.registry import Options
from fedfire.defenses.decision import Decision
from fedfire.defenses.reference import Reference
from fedfire.model.heads.metrics import Rates
from fedfire.model.heads.training import Epoch


@dataclass(frozen=True)
class LocalView:
    """What any attacker knows. ``data`` tries a step on the attackers' own examples."""

    nodes: int
    attackers: int
    data: Reference
    random: np.random.Generator


@dataclass(frozen=True)
class Rehearsal:
    """What the real defense would make of a forgery."""

    decision: Decision
    aggregate: Vector


@dataclass(frozen=True)
class Insight(LocalView):
    """What omniscient attackers know besides: the honest updates, and the defense itself.

    ``gradient`` is that of the loss on ``data`` after a step, under the given labels;
    ``reference_gradient`` is that on the defense's reference set. ``unseen`` keeps the part of
    a direction that cannot change any prediction on the reference set. Where
    ``length_earns_room``, the defense lets a long update be more persistent.
    """

    honest: Matrix
    honest_names: Sequence[str]
    previous: Vector
    rehearse: Callable[[Matrix], Rehearsal]
    gradient: Callable[[Vector, Integers], Vector]
    reference_gradient: Callable[[Vector], Vector]
    unseen: Callable[[Vector], Vector]
    length_earns_room: bool = False

    @cached_property
    def mean(self) -> Vector:
        mean: Vector = self.honest.mean(axis=0)
        return mean

    @cached_property
    def deviation(self) -> Vector:
        deviation: Vector = self.honest.std(axis=0)
        return deviation


class Attack(Options):
    """A way for a node to lie. The base itself is honest: a subclass overrides what it changes.

    A client calls these methods around its training.
    """

    needs_momentum: ClassVar[bool] = False

    @property
    def hidden_view(self) -> str | None:
        """The view in which a backdoor hides fires."""
        return None

    def plant(self, epoch: Epoch, hidden: Matrix, random: np.random.Generator) -> Epoch:
        """``hidden`` has the features of the node's fires in that view."""
        return epoch

    def relabel(self, labels: Integers, classes: int = 2) -> Integers:
        return labels

    def tamper(self, update: Vector, view: LocalView) -> Vector | None:
        """The update to send, or None to send nothing."""
        return update

    def report_validation(self, validation: Rates) -> Rates:
        """What to report of the model that was received."""
        return validation


class OmniscientAttack(Attack):
    """An attack that needs the honest updates, so a simulation puts its forgeries in on the way."""

    @abstractmethod
    def forge(self, insight: Insight) -> Matrix:
        """One update for all the attackers, or a row for each."""


def unit(vector: Vector) -> Vector:
    """The vector at length one, unless it is zero."""
    return vector / (np.linalg.norm(vector) or np.float32(1))
