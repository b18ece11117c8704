"""Another app's model and replies, as Flower's own strategies expect them."""

import math
from collections import defaultdict
from collections.abc import Iterable
from statistics import median

import numpy as np
from flwr.app import Array, ArrayRecord, Message, MetricRecord
from numpy.typing import NDArray

from fedfire.arrays import Layout, Vector
from fedfire.errors import FedfireError
from fedfire.rounds.admit import Rejection


class DenseModel:
    """The floating-point arrays as one vector. Others, such as counters, stay as they were sent."""

    def __init__(self, arrays: ArrayRecord) -> None:
        self._sent = arrays
        tensors = {name: array.numpy() for name, array in arrays.items()}
        self._tensors = {name: t for name, t in tensors.items() if t.dtype.kind == "f"}
        self._layout = Layout({name: tensor.shape for name, tensor in self._tensors.items()})
        if not self._layout.size:
            raise FedfireError("The model has no floating-point arrays; pass its weights.")
        self.weights = self._layout.join(self._tensors)

    def arrays(self, weights: Vector) -> ArrayRecord:
        arrays = dict(self._sent)
        for name, tensor in self._layout.split(weights).items():
            arrays[name] = Array(tensor.astype(self._tensors[name].dtype, copy=False))
        return ArrayRecord(arrays)

    def read_update(self, _: str, reply: Message, row: Vector) -> Rejection | None:
        if reply.has_error():
            return Rejection.FAILED
        records = list(reply.content.array_records.values())
        if len(records) != 1 or any(name not in records[0] for name in self._tensors):
            return Rejection.MALFORMED
        for name, update in self._layout.split(row).items():
            trained = self._values(name, records[0][name])
            if isinstance(trained, Rejection):
                return trained
            np.subtract(self._tensors[name], trained, out=update, casting="same_kind")
        return None

    def _values(self, name: str, array: Array) -> NDArray[np.floating] | Rejection:
        sent, tensor = self._sent[name].data, self._tensors[name]
        header = len(sent) - tensor.nbytes
        if len(array.data) == len(sent) and array.data[:header] == sent[:header]:
            order = "F" if np.isfortran(tensor) else "C"
            values = np.frombuffer(array.data, tensor.dtype, offset=header)
            return values.reshape(tensor.shape, order=order)  # type: ignore[call-overload,no-any-return]
        try:
            values = array.numpy()
        except (ValueError, TypeError, EOFError, OSError, MemoryError, SyntaxError):
            return Rejection.CORRUPT
        if not isinstance(values, np.ndarray) or values.dtype.kind != "f":
            return Rejection.MALFORMED
        return values if values.shape == tensor.shape else Rejection.WRONG_LENGTH


def median_metrics(replies: Iterable[Message]) -> MetricRecord:
    """The median of each number that most nodes report."""
    contents = [reply.content for reply in replies if reply.has_content()]
    reported = defaultdict(list)
    for content in contents:
        own = {k: v for record in content.metric_records.values() for k, v in record.items()}
        for key, value in own.items():
            if not isinstance(value, list) and abs(value) < math.inf:
                reported[key].append(value)
    return MetricRecord({k: median(v) for k, v in reported.items() if 2 * len(v) > len(contents)})
