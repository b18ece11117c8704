"""How differently the nodes' weight norms move during local training.

Reference: "Advancing Hybrid Defense for Byzantine Attacks in Federated Learning", equation 20.
"""

from collections.abc import Sequence

import numpy as np

SEQUENCE_LENGTH = 20
MAX_NORM = 1e30


def resample(norms: Sequence[float]) -> list[float]:
    """To one length, since nodes take different numbers of steps; to six digits, to save bytes."""
    positions = np.linspace(0, len(norms) - 1, SEQUENCE_LENGTH)
    interpolated = np.interp(positions, np.arange(len(norms)), norms)
    values = np.nan_to_num(interpolated).clip(0, MAX_NORM)
    return [float(f"{value:.6g}") for value in values]


def heterogeneity(sequences: Sequence[Sequence[float]]) -> float | None:
    """The mean, over pairs of nodes, of the mean squared difference of their sequences.

    Copies count once: the paper measures honest nodes, and a forger copies one of theirs.
    """
    if len(sequences) < 2:
        return None
    distinct = np.unique(sequences, axis=0)
    if len(distinct) == 1:
        return 0
    return float(2 * np.var(distinct, axis=0, ddof=1).mean())
