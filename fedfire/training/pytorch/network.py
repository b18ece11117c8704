"""A torch module behind the interface of a ``Network``. Local training stays on its device."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from fedfire.core.arrays import Integers, Layout, Matrix, Vector
from fedfire.core.errors import FedfireError
from fedfire.model.heads.settings import TrainingSettings
from fedfire.model.heads.training import Epoch, LocalResult, class_weights, norm_stride

_MAX_BATCH = 250


class TorchNetwork:
    """A torch module as a ``Network``.

    Only trainable parameters are weights. Examples come as flat rows, and get their ``shape``.

    BatchNorm's statistics tell of a node's data, and would mislead a defense. So they are never
    sent: before it answers, a model takes them from the ``calibration`` examples (static batch
    normalisation: Diao, Ding and Tarokh, "HeteroFL", 2021).
    """

    hidden = 0

    def __init__(
        self,
        build: Callable[[], nn.Module],
        classes: int,
        *,
        shape: tuple[int, ...] = (-1,),
        takes_integers: bool = False,
        calibration: Matrix | None = None,
        device: str = "auto",
    ) -> None:
        torch.set_num_threads(1)  # The last bits of a sum depend on the count.
        self.classes = classes
        self._build = build
        self._device = _device_named(device)
        self._shape = shape
        self._dtype = torch.int64 if takes_integers else torch.float32

        with self._seeded(0):
            self._module = build().to(self._device, torch.float32)
        trained = _trainable(self._module)
        self.layout = Layout({name: tuple(tensor.shape) for name, tensor in trained.items()})

        # Parameters and gradients are views of two vectors, so that each moves in one copy.
        self._weights = torch.zeros(self.layout.size, device=self._device)
        self._gradient = torch.zeros_like(self._weights)
        self._weights.grad = self._gradient
        for name, part in self.layout.slices.items():
            trained[name].data = self._weights[part].view(self.layout.shapes[name])
            trained[name].grad = self._gradient[part].view(self.layout.shapes[name])

        self._normalisers = [
            layer
            for layer in self._module.modules()
            if getattr(layer, "track_running_stats", False)
        ]
        self._calibration = None if calibration is None else self._inputs(calibration[:_MAX_BATCH])

    @property
    def input_layers(self) -> dict[str, slice]:
        return {}

    def initial_weights(self, random: np.random.Generator) -> Vector:
        with self._seeded(int(random.integers(2**63))):
            parameters = _trainable(self._build()).values()
        return self._download(nn.utils.parameters_to_vector(parameters).float())

    def probabilities(self, weights: Vector, features: Matrix) -> Matrix:
        if not len(features):
            return np.empty((0, self.classes), np.float32)
        self._prepare_to_answer(weights)
        batches = np.split(features, _cuts(len(features), _MAX_BATCH))
        with torch.no_grad():
            logits = [self._logits(self._inputs(batch)) for batch in batches]
        return self._download(torch.cat(logits).softmax(dim=1))

    def state(self, weights: Vector) -> dict[str, NDArray[np.generic]]:
        """All that ``load_state_dict`` wants."""
        self._prepare_to_answer(weights)
        return {name: self._download(tensor) for name, tensor in self._module.state_dict().items()}

    def gradient(
        self,
        weights: Vector,
        features: Matrix,
        labels: Integers,
        importance: Vector,
        dropout: Matrix,
        out: Vector,
    ) -> None:
        self._prepare_to_answer(weights)
        self._gradient.zero_()
        shares = importance / importance.sum()
        for start in range(0, len(features), _MAX_BATCH):
            rows = slice(start, start + _MAX_BATCH)
            losses = nn.functional.cross_entropy(
                self._logits(self._inputs(features[rows])),
                self._upload(labels[rows]),
                reduction="none",
            )
            torch.autograd.backward(losses @ self._upload(shares[rows]))
        out[:] = self._download(self._gradient)

    def train(
        self,
        start: Vector,
        draw_epoch: Callable[[], Epoch],
        settings: TrainingSettings,
        random: np.random.Generator,
    ) -> LocalResult:
        """As ``train_locally``. Only the weights and whole epochs cross to the device."""
        origin = self._upload(start)
        self._weights.copy_(origin)
        self._module.train()
        adam = torch.optim.AdamW(
            [self._weights], settings.learning_rate, weight_decay=settings.weight_decay
        )
        importance = self._upload(class_weights(self.classes, settings))

        norms = []
        for _ in range(settings.local_epochs):
            features, labels = draw_epoch()
            cuts = _cuts(len(labels), settings.batch_size)
            batches = zip(
                self._inputs(features).tensor_split(cuts),
                self._upload(labels).tensor_split(cuts),
                strict=True,
            )
            with self._seeded(int(random.integers(2**63))):
                for step, (inputs, answers) in enumerate(batches):
                    self._gradient.zero_()
                    loss = nn.functional.cross_entropy(self._logits(inputs), answers, importance)
                    torch.autograd.backward(loss)
                    if settings.proximal:
                        self._gradient.add_(self._weights - origin, alpha=settings.proximal)
                    adam.step()
                    if step % norm_stride(len(labels), settings) == 0:
                        norms.append(torch.linalg.vector_norm(self._weights))

        weight_norms = self._download(torch.stack(norms)).tolist()
        return LocalResult(self._download(self._weights), weight_norms)

    def _prepare_to_answer(self, weights: Vector) -> None:
        self._weights.copy_(self._upload(weights))
        self._module.eval()
        if self._normalisers and self._calibration is not None:
            for layer in self._normalisers:
                layer.reset_running_stats()  # type: ignore[operator]
                layer.train().momentum = 1  # type: ignore[assignment]
            with torch.no_grad():
                self._module(self._calibration)
            self._module.eval()

    def _logits(self, inputs: Tensor) -> Tensor:
        logits = self._module(inputs)
        if not isinstance(logits, Tensor) or logits.shape != (len(inputs), self.classes):
            raise FedfireError(
                f"The model gives {getattr(logits, 'shape', type(logits))} for {len(inputs)} "
                f"examples; it must give a logit for each of the {self.classes} classes."
            )
        return logits

    @contextmanager
    def _seeded(self, seed: int) -> Iterator[None]:
        """Leaves the caller's random state on the processor as it was."""
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(seed)
            yield

    def _inputs(self, features: Matrix) -> Tensor:
        return self._upload(features).to(self._dtype).reshape(len(features), *self._shape)

    def _upload(self, array: Matrix | Integers) -> Tensor:
        return torch.tensor(array, device=self._device)

    def _download(self, tensor: Tensor) -> Matrix:
        return tensor.detach().to("cpu", copy=True).numpy()


def _cuts(examples: int, batch_size: int) -> list[int]:
    """Where each batch but the first begins."""
    return list(range(batch_size, examples, batch_size))


def _trainable(module: nn.Module) -> dict[str, nn.Parameter]:
    return {name: tensor for name, tensor in module.named_parameters() if tensor.requires_grad}


def _device_named(name: str) -> torch.device:
    try:
        device = torch.device(name if name != "auto" else _usual_device())
        torch.zeros(1, device=device).item()
    except (AssertionError, ImportError, RuntimeError):  # torch raises each for some device.
        raise FedfireError(
            f"torch cannot use the device {name!r} here; name another, such as cpu or cuda:0."
        ) from None
    return device


def _usual_device() -> str:
    return "cuda" if torch.cuda.is_available() else "cpu"
