"""The arrays in another app's replies, and the form that most of them have.

Flower's ``FedAvg`` never looks at the model that it sent. Nodes may leave arrays out, add some, and
change their order, shapes and types, as long as all do the same. Here most must do the same.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from flwr.app import Array, ArrayRecord, Message
from numpy.typing import NDArray

from fedfire.flower.ndarrays import to_numpy
from fedfire.rounds.admit import Rejection

Tensor: TypeAlias = NDArray[Any]
Tensors: TypeAlias = Mapping[str, Tensor]

_NUMERIC_KINDS = "biufc"


class ArrayForm(NamedTuple):
    """The shape and the type of one array."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]

    @property
    def is_whole_numbers(self) -> bool:
        return self.dtype.kind in "biu"

    def fits(self, tensor: Tensor | None) -> bool:
        """Whether the tensor has this shape, and can be converted to this type."""
        if tensor is None or tensor.shape != self.shape:
            return False
        return self.dtype.kind == "c" or tensor.dtype.kind != "c"


Form: TypeAlias = Mapping[str, ArrayForm]


def read_replies(messages: Sequence[Message]) -> Tensors | Rejection:
    """The arrays in the only ``ArrayRecord`` of a node's only reply, whatever that is named."""
    if not messages:
        return Rejection.NO_REPLY
    if len(messages) > 1:
        return Rejection.DUPLICATE
    (reply,) = messages
    if reply.has_error():
        return Rejection.FAILED
    records = list(reply.content.array_records.values())
    if len(records) != 1:
        return Rejection.MALFORMED

    tensors = {}
    for name, array in records[0].items():
        tensor = _read_array(array)
        if isinstance(tensor, Rejection):
            return tensor
        tensors[name] = tensor
    return tensors


def numeric_arrays(record: ArrayRecord) -> Tensors:
    """A server may send its nodes other things too."""
    tensors = {name: _read_array(array) for name, array in record.items()}
    return {name: tensor for name, tensor in tensors.items() if isinstance(tensor, np.ndarray)}


def to_record(tensors: Tensors) -> ArrayRecord:
    return ArrayRecord({name: Array(np.asarray(tensor)) for name, tensor in tensors.items()})


def form_of(tensors: Tensors) -> Form:
    return {name: ArrayForm(tensor.shape, tensor.dtype) for name, tensor in tensors.items()}


def usual_form(replies: Sequence[Tensors], sent: Tensors) -> Form:
    """The arrays that most replies have, in their commonest order and types.

    A tie goes to what was sent, and so does a round in which the replies agree on nothing. A reply
    without arrays has no vote.
    """
    voters = [reply for reply in replies if reply]
    votes = Counter((name, tensor.shape) for reply in voters for name, tensor in reply.items())

    form = {}
    for (name, shape), count in votes.items():
        was_sent = name in sent and sent[name].shape == shape
        if 2 * count > len(voters) or (2 * count == len(voters) and was_sent):
            tensors = [reply[name] for reply in voters if name in reply]
            dtypes = [tensor.dtype for tensor in tensors if tensor.shape == shape]
            form[name] = ArrayForm(shape, _commonest_type(dtypes, sent.get(name)))

    if not form:
        return form_of(sent)

    sent_order = tuple(name for name in sent if name in form)
    orders = Counter(tuple(name for name in reply if name in form) for reply in voters)
    order = max(orders, key=lambda names: (orders[names], names == sent_order))
    return {name: form[name] for name in (*order, *form)}


def completing_a_lone_reply(
    replies: Mapping[str, Tensors | Rejection], sent: Tensors
) -> dict[str, Tensors | Rejection]:
    """One node of several must not take arrays out of the model, or put others in.

    So unless two have replied with arrays, those that were left out count as unchanged.
    """
    voters = {
        node: reply for node, reply in replies.items() if reply and not isinstance(reply, Rejection)
    }
    if not voters:
        return {node: reply or sent for node, reply in replies.items()}
    if len(voters) > 1 or not sent:
        return dict(replies)

    ((node, reply),) = voters.items()
    known = {name: tensor for name, tensor in reply.items() if name in sent}
    form = form_of(sent)
    if not known:
        return {**replies, node: Rejection.MALFORMED}
    if not all(form[name].fits(tensor) for name, tensor in known.items()):
        return {**replies, node: Rejection.WRONG_LENGTH}
    return {**replies, node: {**sent, **known}}


def completed(part: Tensors, whole: Tensors) -> Tensors:
    """``part`` with the other arrays of ``whole``, if it is indeed a part of that."""
    if all(name in whole and whole[name].shape == tensor.shape for name, tensor in part.items()):
        return {**whole, **part}
    return part


def _commonest_type(dtypes: Sequence[np.dtype[Any]], sent: Tensor | None) -> np.dtype[Any]:
    votes = Counter(dtypes)

    def rank(dtype: np.dtype[Any]) -> tuple[int, bool, bool, int]:
        was_sent = sent is not None and sent.dtype == dtype
        return votes[dtype], was_sent, dtype.kind == "f", dtype.itemsize

    return max(votes, key=rank)


def _read_array(array: Array) -> Tensor | Rejection:
    try:
        tensor = to_numpy(array)
    except Exception:  # noqa: BLE001  Hostile bytes reach NumPy's, zipfile's and Python's parsers.
        return Rejection.CORRUPT
    if not isinstance(tensor, np.ndarray) or tensor.dtype.kind not in _NUMERIC_KINDS:
        return Rejection.MALFORMED
    return tensor
