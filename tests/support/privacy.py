"""Units made of plain keys, and sums without their noise."""

import numpy as np

from fedfire.privacy.ledger import Contributions
from fedfire.privacy.units import Origin, Unit


def unit(*keys, began=None):
    """Each key is an origin of its own."""
    return Unit(np.arange(0), frozenset(keys), frozenset(Origin(key, began) for key in keys))


def contributions(units, vectors):
    return Contributions(units, len(vectors[0]), lambda index: np.asarray(vectors[index], float))


def without_noise(monkeypatch):
    monkeypatch.setattr("fedfire.privacy.ledger.gaussian", lambda _, size: np.zeros(size))


def lengths_in_next_release(ledger, units):
    """Without noise: how much of each unit's full length the ledger lets out."""
    request = np.random.default_rng().bytes(8)
    return ledger.release(request, contributions(units, np.eye(len(units)))).values.tolist()


def exact_sum(contributions):
    return sum(map(contributions.of, range(len(contributions.units))))
