"""Another app's model and replies, as Flower's own strategies expect them."""

import re
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
from flwr.app import Array, ArrayRecord, Message
from numpy.typing import NDArray

from fedfire.core.arrays import Layout, Matrix, Vector
from fedfire.core.errors import FedfireError, unknown
from fedfire.flower.ndarrays import to_numpy
from fedfire.rounds.admit import Rejection

_STATISTIC = re.compile(r"(running|moving)_(mean|var|variance)\b")

Tensors = Mapping[str, NDArray[Any]]


class DenseModel:
    """The floating-point arrays as one vector. Others, such as counters, stay as they were sent.

    So does an array with an infinity, such as a mask. ``statistics`` are measured, not trained.
    """

    def __init__(self, arrays: ArrayRecord, statistics: Collection[str] | None = None) -> None:
        self._sent = arrays
        tensors = {name: to_numpy(array) for name, array in arrays.items()}
        self._tensors = {
            name: tensor
            for name, tensor in tensors.items()
            if tensor.dtype.kind == "f" and np.isfinite(tensor).all()
        }
        self.layout = Layout({name: tensor.shape for name, tensor in self._tensors.items()})
        if not self.layout.size:
            raise FedfireError("The model has no finite floating-point arrays; pass its weights.")
        if strangers := set(statistics or ()) - self._tensors.keys():
            raise unknown("array", min(strangers), self._tensors)
        self.weights = self.layout.join(self._tensors)
        named = _batch_norm_statistics(tensors) if statistics is None else statistics
        self.statistics = [name for name in self._tensors if name in named]

    def arrays(self, weights: Vector, kept: Collection[str] = ()) -> ArrayRecord:
        """The arrays in ``kept`` stay as they were sent, to the last bit."""
        arrays = dict(self._sent)
        for name, tensor in self.layout.split(weights).items():
            if name not in kept:
                arrays[name] = Array(tensor.astype(self._tensors[name].dtype, copy=False))
        return ArrayRecord(arrays)

    def read_update(self, _: str, reply: Message, row: Vector) -> Rejection | None:
        if reply.has_error():
            return Rejection.FAILED
        records = list(reply.content.array_records.values())
        if len(records) != 1 or any(name not in records[0] for name in self._tensors):
            return Rejection.MALFORMED
        for name, update in self.layout.split(row).items():
            trained = self._values(name, records[0][name])
            if isinstance(trained, Rejection):
                return trained
            np.subtract(self._tensors[name], trained, out=update, casting="same_kind")
        return None

    def unchanged(self, updates: Matrix, least: int) -> list[str]:
        """The arrays that at least so many nodes returned as they got them."""
        return [
            name
            for name, part in self.layout.slices.items()
            if sum(not _moves(row[part]) for row in updates) >= least
        ]

    def columns(self, names: Sequence[str]) -> NDArray[np.intp]:
        parts = (self.layout.slices[name] for name in names)
        return np.concatenate([np.arange(0), *(np.arange(p.start, p.stop) for p in parts)])

    def _values(self, name: str, array: Array) -> NDArray[np.floating] | Rejection:
        try:
            values = to_numpy(array)
        except (ValueError, TypeError, EOFError, OSError, MemoryError, SyntaxError):
            return Rejection.CORRUPT
        if not isinstance(values, np.ndarray) or values.dtype.kind != "f":
            return Rejection.MALFORMED
        return values if values.shape == self._tensors[name].shape else Rejection.WRONG_LENGTH


def _moves(update: Vector) -> bool:
    return bool(update[:64].any() or update.any())  # The first values nearly always tell.


def _batch_norm_statistics(tensors: Tensors) -> set[str]:
    """By name, or in a bare list by torch's order: the means, the variances, and a counter."""
    found = {name for name in tensors if _STATISTIC.search(name)}
    names = list(tensors)
    for means, variances, counter in zip(names, names[1:], names[2:], strict=False):
        is_counter = tensors[counter].dtype.kind == "i" and not tensors[counter].ndim
        is_pair = tensors[means].ndim == 1 and tensors[means].shape == tensors[variances].shape
        if counter.isdecimal() and is_counter and is_pair:
            found |= {means, variances}
    return found
