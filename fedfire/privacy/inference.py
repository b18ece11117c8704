"""What a curious member can work out from another site's updates.

References: Nasr et al., "Tight Auditing of Differentially Private Machine Learning", 2023;
Carlini et al., "Membership Inference Attacks From First Principles", 2022.
"""

import numpy as np

from fedfire.core.arrays import Doubles, Matrix, Vector

FALSE_POSITIVE_RATE = 0.01
_VARIANCE_FLOOR = 1e-6  # Of the mean variance.
_RIDGE = 0.02
_RIDGE_UNDER_NOISE = 1


def contributions(gradients: Matrix, update: Vector, *, is_noisy: bool) -> Doubles:
    """How much of each candidate's gradient it takes to make up the update, in deviations."""
    directions = _unit_length(gradients)
    gram = (directions @ directions.T).astype(np.float64)
    ridge = _RIDGE_UNDER_NOISE if is_noisy else _RIDGE
    inverse = np.linalg.inv(gram + ridge * np.eye(len(gram)))
    errors = np.sum((inverse @ gram) * inverse, axis=1) ** 0.5
    shares: Doubles = inverse @ (directions @ update) / np.where(errors > 0, errors, 1)
    return shares / (shares.std() or 1)


def recovery_likeness(updates: Matrix, public: Matrix, candidates: Matrix) -> Doubles:
    """Recovers one input from a linear layer's updates, and gives its cosine with each candidate.

    Each row of an update is nearly a sum of the site's inputs. The site also trains on the
    ``public`` ones, so all is whitened by those. That takes out their span, and unlike a projection
    it leaves something where they span every direction.
    """
    variances, axes = np.linalg.eigh(public.T.astype(float) @ public)
    whitening = axes / np.sqrt(np.abs(variances) + _VARIANCE_FLOOR * variances.mean())
    _, _, directions = np.linalg.svd(updates.sum(axis=0) @ whitening, full_matrices=False)
    recovered = directions[0]
    likeness: Doubles = np.abs(_unit_length(candidates @ whitening) @ recovered)
    return likeness


def true_positive_rate(members: Doubles, others: Doubles) -> float:
    """At the lowest threshold that at most a hundredth of the others pass."""
    threshold = np.quantile(others, 1 - FALSE_POSITIVE_RATE, method="higher")
    return float(np.mean(members > threshold))


def _unit_length(rows: Matrix) -> Matrix:
    lengths = np.linalg.norm(rows, axis=1, keepdims=True)
    directions: Matrix = np.divide(rows, lengths, out=np.zeros_like(rows), where=lengths > 0)
    return directions
