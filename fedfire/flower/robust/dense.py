"""Another app's model in one round: its nodes' arrays as updates, and their aggregate as arrays."""

import re
from collections.abc import Collection, Sequence

import numpy as np

from fedfire.core.arrays import Layout, Matrix, Vector
from fedfire.flower.robust.replies import ArrayForm, Form, Tensor, Tensors
from fedfire.rounds.admit import Rejection

_STATISTIC = re.compile(r"(running|moving)_(mean|var|variance)\b")


class DenseModel:
    """A model whose finite floating-point arrays lie end to end in the vector that a defense sees.

    ``form`` says which arrays a reply must have. An update is measured from the array that was
    sent, or from the median of the ``replies`` if none like it was sent.
    """

    def __init__(
        self, form: Form, sent: Tensors, replies: Sequence[Tensors], last_layout: Layout
    ) -> None:
        self._form = form
        self._new = {name for name in form if not form[name].fits(sent.get(name))}
        self._start = {
            name: self._median(name, replies) if name in self._new else sent[name] for name in form
        }
        self._settled: dict[str, Tensor] = {}

        shapes = {
            name: _real_shape(form[name])
            for name in (*sent, *form)
            if name in form
            and not form[name].is_whole_numbers
            and np.isfinite(self._start[name]).all()
        }
        # In whatever order the arrays come, a defense's memory must go on fitting.
        self.layout = last_layout if shapes == last_layout.shapes else Layout(shapes)

    def read_update(self, _node: str, reply: Tensors, row: Vector) -> Rejection | None:
        """Fills the row with the reply's update, or says why it has none."""
        updates = self._split(row)
        for name, form in self._form.items():
            if name not in reply:
                return Rejection.MALFORMED
            if reply[name].shape != form.shape:
                return Rejection.WRONG_LENGTH
            if not form.fits(reply[name]):
                return Rejection.MALFORMED

            values = reply[name].astype(_floating_type(form), copy=False)
            if name in updates:
                _subtract(self._start[name], values, updates[name])
            elif not _is_finite_or_unchanged(values, self._start[name]):
                return Rejection.NOT_FINITE
        return None

    def settle_untrained(
        self, replies: Sequence[Tensors], updates: Matrix, statistics: Collection[str] | None
    ) -> None:
        """Fixes the result for each array that a defense should not judge.

        One that most nodes return unchanged stays as it is. Counters, masks, statistics and arrays
        that were not sent become their median: a site with brighter pictures has other statistics,
        and that is no harm.
        """
        if statistics is None:
            statistics = _batch_norm_statistics(self._form)

        for name, form in self._form.items():
            if name not in self.layout.shapes or name in statistics or name in self._new:
                self._settled[name] = self._median(name, replies)
                continue
            unchanged = sum(_is_zero(row[self.layout.slices[name]]) for row in updates)
            if 2 * unchanged > len(updates):
                self._settled[name] = self._start[name].astype(form.dtype, copy=False)

    @property
    def is_settled(self) -> bool:
        """Whether nothing is left for a defense."""
        return len(self._settled) == len(self._form)

    def clear_settled(self, updates: Matrix | Vector) -> None:
        for name, columns in self.layout.slices.items():
            if name in self._settled:
                updates[..., columns] = 0

    def update_to(self, trained: Tensors) -> Vector:
        """The update for the arrays that the server has trained itself."""
        update = np.zeros(self.layout.size, np.float32)
        for name, part in self._split(update).items():
            if name in trained and name not in self._settled:
                _subtract(self._start[name], trained[name], part)
        return update

    def moved_by(self, change: Vector) -> Tensors:
        """Each array keeps its own precision, although the change is float32."""
        changes = self._split(change)
        tensors = {}
        for name, form in self._form.items():
            if name in self._settled:
                tensors[name] = self._settled[name]
            else:
                tensors[name] = np.asarray(self._start[name] + changes[name], form.dtype)
        return tensors

    def mean(self, replies: Sequence[Tensors], shares: Sequence[float]) -> Tensors:
        """The weighted mean as Flower's ``FedAvg`` computes it, which makes integers float64."""
        weighted = [(reply, share) for reply, share in zip(replies, shares, strict=True) if share]
        tensors = {}
        for name, form in self._form.items():
            total = np.zeros(form.shape, _floating_type(form))
            for reply, share in weighted:
                total += reply[name].astype(total.dtype, copy=False) * share
            tensors[name] = total
        return tensors

    def _median(self, name: str, replies: Sequence[Tensors]) -> Tensor:
        form = self._form[name]
        stacked = np.stack([reply[name] for reply in replies if form.fits(reply.get(name))])
        with np.errstate(all="ignore"):
            if form.is_whole_numbers:
                median = np.sort(stacked, axis=0)[(len(stacked) - 1) // 2]
            elif form.dtype.kind == "c":
                median = _real_median(stacked.real) + 1j * _real_median(stacked.imag)
            else:
                median = _real_median(stacked)
            return np.asarray(median).astype(form.dtype)

    def _split(self, vector: Vector) -> dict[str, Tensor]:
        """Views of the vector. A complex number takes two of its values."""
        views: dict[str, Tensor] = dict(self.layout.split(vector))
        for name, view in views.items():
            if self._form[name].dtype.kind == "c":
                views[name] = view.view(np.complex64)[..., 0]
        return views


def _real_shape(form: ArrayForm) -> tuple[int, ...]:
    return (*form.shape, 2) if form.dtype.kind == "c" else form.shape


def _floating_type(form: ArrayForm) -> np.dtype[np.generic]:
    return np.dtype(np.float64) if form.is_whole_numbers else form.dtype


def _subtract(start: Tensor, trained: Tensor, update: Tensor) -> None:
    precision = np.result_type(start, trained, update)
    np.subtract(start, trained, out=update, dtype=precision, casting="same_kind")


def _real_median(stacked: Tensor) -> Tensor:
    """Unlike NumPy's, it is not spoilt by NaN or an infinity in one of the middle values."""
    ordered = np.sort(stacked, axis=0)
    low = ordered[(len(ordered) - 1) // 2]
    high = ordered[len(ordered) // 2]
    middle = np.where(low == high, low, low / 2 + high / 2)
    median: Tensor = np.select([~np.isfinite(low), ~np.isfinite(high)], [high, low], middle)
    return median


def _is_zero(update: Vector) -> bool:
    return not (update[:64].any() or update.any())  # The first values nearly always tell.


def _is_finite_or_unchanged(values: Tensor, start: Tensor) -> bool:
    is_unchanged = (values == start) | (np.isnan(values) & np.isnan(start))
    return bool((np.isfinite(values) | is_unchanged).all())


def _batch_norm_statistics(form: Form) -> set[str]:
    """By name, or in a bare list by torch's order: the means, the variances, and a counter."""
    found = {name for name in form if _STATISTIC.search(name)}
    names = list(form)
    for means, variances, counter in zip(names, names[1:], names[2:], strict=False):
        is_counter = form[counter].dtype.kind == "i" and form[counter].shape == ()
        is_pair = len(form[means].shape) == 1 and form[means].shape == form[variances].shape
        if counter.isdecimal() and is_counter and is_pair:
            found |= {means, variances}
    return found
