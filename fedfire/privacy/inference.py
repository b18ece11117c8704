"""What a curious member can work out from another site's update.

References: Nasr et al., "Tight Auditing of Differentially Private Machine Learning", 2023, for the
canaries; Carlini et al., "Membership Inference Attacks From First Principles", 2022, for the figure.
"""

import numpy as np

from fedfire.arrays import Doubles, Matrix, Vector

FALSE_POSITIVE_RATE = 0.01
_RIDGE = 1


def contributions(gradients: Matrix, update: Vector) -> Doubles:
    """How much of each candidate's gradient it takes to make up the update, in deviations."""
    lengths = np.linalg.norm(gradients, axis=1, keepdims=True)
    directions = np.divide(gradients, lengths, out=np.zeros_like(gradients), where=lengths > 0)
    gram = (directions @ directions.T).astype(np.float64) + _RIDGE * np.eye(len(gradients))
    shares: Doubles = np.linalg.solve(gram, directions @ update)
    return shares / (shares.std() or 1)


def recovered_embedding(updates: Matrix, public: Matrix) -> Vector:
    """Each row of a linear layer's update is nearly a sum of the site's inputs.

    The site also trains on the ``public`` examples, so their span is taken out.
    """
    basis = np.linalg.qr(public.T)[0]
    embedding: Vector = np.linalg.svd(updates - updates @ basis @ basis.T, full_matrices=False)[2][0]
    return embedding


def true_positive_rate(members: Doubles, others: Doubles) -> float:
    """At the lowest threshold that at most a hundredth of the others pass."""
    threshold = np.quantile(others, 1 - FALSE_POSITIVE_RATE, method="higher")
    return float(np.mean(members > threshold))
