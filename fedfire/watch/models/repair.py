"""Repairs a model on the starter's backbones, so that it loses nothing that the starter finds.

A watch adds anything from much to little to a logit, by what it sees move. So an example is held
at the starter's own logit, not just above a threshold, unless that is far on the safe side.
It may move within the floor's slack, which a watch ignores. To hold thousands of examples still
would leave a linear layer no room for any lesson.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from fedfire.core.arrays import Doubles, Matrix
from fedfire.model.detector.bank import HAZARD_KINDS, ORDINARY
from fedfire.model.heads.least_change import least_change, whitening_basis, with_bias
from fedfire.model.heads.trained import Model
from fedfire.watch.scoring.floor import SLACK, threshold_logits

OWN_KINDS = ("own fires", "own smoke")  # The site's composites and confirmed incidents.
MAX_SHORTFALL = 0.05  # Of a logit: what rounding and the solver may leave.
_LEEWAY = 0.8 * SLACK  # How far an example may move. Unseen ones need the rest of the slack.
_MAX_MEAN_FALL = 0.3  # In logits. More than that is a lesson against all fires.

# In logits beyond a camera's threshold.
_SAFELY_FOUND = 6
_SAFELY_ORDINARY = -3
_HOPELESS = -4  # No motion makes up for that, so the starter does not find such an example.

_FOLDS = 4
_RUN = 20  # Neighbours in the bank may be views of one picture, so they stay together.
_MAX_UNSEEN_FALLS = 0.02  # The share of the trial's unseen examples that may fall short.


@dataclass(frozen=True)
class Standard:
    """What a model must do as well as the ``starter``, at cameras with these ``thresholds``.

    ``embeddings`` are the verifier's features by kind. ``thresholds`` are logits, for each hazard.
    """

    starter: Model
    embeddings: Mapping[str, Matrix]
    thresholds: Sequence[Sequence[float]]

    def shortfalls(self, model: Model) -> Counter[str]:
        """How many examples of each kind it puts lower than the starter does, beyond the leeway."""
        counts: Counter[str] = Counter()
        for hazard, layer in enumerate(self.layers(model)):
            for kind in _kinds_of(hazard):
                rows, lowest = self._required(hazard, [kind])
                counts[kind] = int((~(rows @ layer >= lowest - _LEEWAY - MAX_SHORTFALL)).sum())
        return +counts

    def repaired(self, model: Model, *usual: Matrix) -> Model:
        """The nearest model that meets the standard, with the starter's thresholds and screener.

        Nearest is by the logits of the examples, and of the site's ``usual`` embeddings.
        """
        basis = whitening_basis(with_bias(np.concatenate([*self.embeddings.values(), *usual])))
        layers = [
            self._repaired_layer(hazard, layer, basis)
            for hazard, layer in enumerate(self.layers(model))
        ]
        return self.with_layers(np.array(layers))

    def layers(self, model: Model) -> Doubles:
        """Its verifier's two rows with their biases, which take up any other thresholds."""
        layers = verifier_layers(model)
        layers[:, -1] += threshold_logits(self.starter) - threshold_logits(model)
        return layers

    def with_layers(self, layers: Doubles) -> Model:
        model = replace(self.starter, weights=self.starter.weights.copy())
        model.tensors["verifier.weight"][:] = layers[:, :-1]
        model.tensors["verifier.bias"][:] = layers[:, -1]
        return model

    @cached_property
    def _starter_layers(self) -> Doubles:
        return verifier_layers(self.starter)

    def _required(self, hazard: int, kinds: Sequence[str]) -> tuple[Matrix, Doubles]:
        """The examples that the starter may find, and the logit that each is held at."""
        rows = with_bias(np.concatenate([self.embeddings[kind] for kind in kinds]))
        logits = rows @ self._starter_layers[hazard]
        is_found = logits >= min(self.thresholds[hazard]) + _HOPELESS
        lowest = np.minimum(logits, max(self.thresholds[hazard]) + _SAFELY_FOUND)
        return rows[is_found], lowest[is_found]

    def _repaired_layer(self, hazard: int, layer: Doubles, basis: Matrix) -> Doubles:
        """Between the starter's and the nearest, as near to that as unseen examples allow."""
        starter = self._starter_layers[hazard]
        found, lowest = self._required(hazard, _kinds_of(hazard))
        layer = _unshifted(layer, starter, found, with_bias(self.embeddings[ORDINARY]))
        if len(found) and np.mean(lowest - found @ layer) > _MAX_MEAN_FALL:
            layer = _rescaled(layer, starter, found)
        nearest = self._nearest_layer(hazard, layer, found, lowest, basis)

        # A large repair holds only for the examples that it was made for. A trial shows how far.
        is_unseen = np.arange(len(found)) // _RUN % _FOLDS == 0
        trial = self._nearest_layer(hazard, layer, found[~is_unseen], lowest[~is_unseen], basis)
        room = found[is_unseen] @ starter - lowest[is_unseen] + SLACK
        falls = found[is_unseen] @ (starter - trial)
        excess = np.quantile(falls / room, 1 - _MAX_UNSEEN_FALLS) if len(found) else 0
        repaired: Doubles = starter + (nearest - starter) / max(excess, 1)
        return repaired

    def _nearest_layer(
        self, hazard: int, layer: Doubles, found: Matrix, lowest: Doubles, basis: Matrix
    ) -> Doubles:
        ordinary = with_bias(self.embeddings[ORDINARY])
        highest = np.maximum(
            ordinary @ self._starter_layers[hazard], min(self.thresholds[hazard]) + _SAFELY_ORDINARY
        )
        rows = np.concatenate([found, -ordinary])
        bounds = np.concatenate([lowest, -highest]) - _LEEWAY - rows @ layer
        nearest = layer + least_change(rows, bounds, basis)
        nearest[-1] += (lowest - _LEEWAY - found @ nearest).max(initial=0)
        return nearest


def _unshifted(layer: Doubles, starter: Doubles, found: Matrix, ordinary: Matrix) -> Doubles:
    """Without the shift that fires and ordinary things share. Compression leaves one by chance."""
    if not (len(found) and len(ordinary)):
        return layer
    shifts = [float(np.mean(rows @ (layer - starter))) for rows in (found, ordinary)]
    unshifted = layer.copy()
    unshifted[-1] -= np.median([*shifts, 0])
    return unshifted


def _rescaled(layer: Doubles, starter: Doubles, found: Matrix) -> Doubles:
    """Without what it does to all these examples alike: a change of the starter's scale and bias.

    That much can be undone exactly, also for unseen pictures, and so costs no other lesson.
    """
    bias = np.eye(len(layer))[-1]
    alike = np.column_stack([starter, bias])
    amounts, *_ = np.linalg.lstsq(found @ alike, found @ (layer - starter))
    rescaled: Doubles = layer - alike @ amounts
    return rescaled


def verifier_layers(model: Model) -> Doubles:
    """A row for each hazard, with the bias last."""
    tensors = model.tensors
    return np.column_stack([tensors["verifier.weight"], tensors["verifier.bias"]]).astype(float)


def _kinds_of(hazard: int) -> list[str]:
    return [*HAZARD_KINDS[hazard], OWN_KINDS[hazard]]
