"""A torch module behind the interface of a ``Network``, on the GPU if there is one."""

import numpy as np
import torch
from torch import Tensor, nn

from fedfire.arrays import Integers, Layout, Matrix, Vector
from fedfire.learning.architectures import ARCHITECTURES

_BATCH = 250


class TorchNetwork:
    hidden = 0

    def __init__(self, architecture: str, classes: int) -> None:
        torch.set_num_threads(1)  # The last bits of a sum depend on the count.
        self.classes, self._build = classes, ARCHITECTURES[architecture]
        self._device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
        self._module = self._seeded(0).to(self._device)
        self.layout = Layout({n: tuple(p.shape) for n, p in self._module.named_parameters()})

    @property
    def input_layers(self) -> dict[str, slice]:
        return {}

    def initial_weights(self, random: np.random.Generator) -> Vector:
        parameters = self._seeded(int(random.integers(2**63))).parameters()
        return nn.utils.parameters_to_vector(parameters).detach().numpy()

    def probabilities(self, weights: Vector, features: Matrix) -> Matrix:
        flat = self._tensor(weights)
        with torch.no_grad():
            logits = [
                self._logits(flat, features[start : start + _BATCH])
                for start in range(0, len(features), _BATCH)
            ]
        if not logits:
            return np.empty((0, self.classes), np.float32)
        return torch.cat(logits).softmax(dim=1).cpu().numpy()

    def gradient(
        self,
        weights: Vector,
        features: Matrix,
        labels: Integers,
        importance: Vector,
        dropout: Matrix,
        out: Vector,
    ) -> None:
        flat, shares = self._tensor(weights).requires_grad_(), importance / importance.sum()
        out[:] = 0
        for start in range(0, len(features), _BATCH):
            rows = slice(start, start + _BATCH)
            losses = nn.functional.cross_entropy(
                self._logits(flat, features[rows]), self._tensor(labels[rows]), reduction="none"
            )
            out += torch.autograd.grad(losses @ self._tensor(shares[rows]), flat)[0].cpu().numpy()

    def _logits(self, flat: Tensor, features: Matrix) -> Tensor:
        sizes = [part.stop - part.start for part in self.layout.slices.values()]
        pieces = zip(self.layout.shapes.items(), torch.split(flat, sizes), strict=True)
        parameters = {name: piece.view(shape) for (name, shape), piece in pieces}
        logits: Tensor = torch.func.functional_call(
            self._module, parameters, self._tensor(features)
        )
        return logits

    def _seeded(self, seed: int) -> nn.Module:
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)
            return self._build(self.classes)

    def _tensor(self, array: Matrix | Integers) -> Tensor:
        return torch.tensor(array, device=self._device)
