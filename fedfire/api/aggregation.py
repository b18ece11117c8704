"""Any defense, on a plain matrix."""

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from fedfire.core.arrays import Matrix, Vector
from fedfire.core.errors import FedfireError
from fedfire.defenses.base import Rule
from fedfire.defenses.round import Round
from fedfire.rounds.admit import MAX_VALUE
from fedfire.training.settings.specs import resolve_defense


def aggregate(
    defense: str | Rule,
    updates: ArrayLike,
    *,
    previous: ArrayLike | None = None,
    server_update: ArrayLike | None = None,
    seed: int = 0,
) -> Vector:
    """One round of a defense on a matrix with a row for each node, in float32.

    As in a run, a row is left out if it has a value that is not finite or is beyond 1e12.
    ``previous`` is the last aggregate, for ``centered-clipping``; ``server_update`` is for
    ``fltrust``. There is no reference set, and no memory of earlier calls.
    """
    rows = _as_floats(updates)
    if rows.ndim != 2 or not rows.size:
        raise FedfireError(f"The updates have the shape {rows.shape}; pass one row for each node.")
    rows = rows[(np.abs(rows) <= MAX_VALUE).all(axis=1)]
    if not len(rows):
        raise FedfireError("No update is finite and of a usable size; pass at least one.")

    if previous is None:
        previous = np.zeros_like(rows[0])
    round = Round(
        number=1,
        seed=seed,
        names=[f"node-{number}" for number in range(len(rows))],
        updates=rows,
        previous=_one_update("previous", previous, rows),
    )
    if server_update is not None:
        trusted = _one_update("server_update", server_update, rows)
        round = replace(round, server_update=lambda: trusted)

    with np.errstate(all="ignore"):
        return resolve_defense(defense).decide(round).aggregate(round)


def _one_update(name: str, given: ArrayLike, rows: Matrix) -> Vector:
    vector = _as_floats(given)
    if vector.shape != rows.shape[1:] or not np.isfinite(vector).all():
        raise FedfireError(f"{name} must be {rows.shape[1]} finite numbers, like one update.")
    return vector


def _as_floats(given: ArrayLike) -> Matrix:
    try:
        with np.errstate(over="ignore"):
            return np.asarray(given, np.float32)
    except (TypeError, ValueError):
        raise FedfireError("The updates must be rows of numbers, all of one length.") from None
