"""The backbone and local training, beside eager PyTorch, on one thread."""

import argparse
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import torch
import torchvision
from torch import nn

from benchmarks.timing import best_milliseconds, row
from fedfire.core.determinism import one_thread
from fedfire.model.backbones.backbone import Pooling
from fedfire.model.backbones.catalogue import obtain_backbone
from fedfire.model.backbones.names import DEFAULT_BACKBONE, DINO_V2, RESNET_18
from fedfire.model.heads.examples import Examples
from fedfire.model.heads.head import Head
from fedfire.model.heads.sampling import Sampler
from fedfire.model.heads.training import train_locally
from fedfire.training.settings.experiment import experiment

# As in the paper.
EXAMPLES = 1841
FEATURES = 1280
HIDDEN = 256


def time_backbones(weights: Path | None, random: np.random.Generator) -> None:
    network = torchvision.models.mobilenet_v2().eval()  # Its speed does not depend on its weights.
    images = random.integers(0, 256, (16, 224, 224, 3), np.uint8)

    def eager(batch_size: int) -> None:
        with torch.inference_mode():
            for batch in torch.split(torch.from_numpy(images), batch_size):
                pixels = (batch.permute(0, 3, 1, 2).contiguous() / 255 - 0.45) / 0.225
                network.features(pixels).mean((2, 3))

    def exported(name: str, pooling: Pooling, file: Path | None = None) -> Callable[[], object]:
        backbone = obtain_backbone(name, pooling, file)
        return lambda: [backbone.features(image) for image in images]

    rivals: dict[str, Callable[[], object]] = {
        **{f"eager torchvision, batch {size}": partial(eager, size) for size in (1, 2, 4, 16)},
        "mobilenet-v2, paper": exported(DEFAULT_BACKBONE, "average", weights),
        "mobilenet-v2, default": exported(DEFAULT_BACKBONE, "pyramid", weights),
        RESNET_18: exported(RESNET_18, "pyramid"),
        DINO_V2: exported(DINO_V2, "pyramid"),
    }
    row("backbone", "ms an image")
    for name, milliseconds in best_milliseconds(rivals, turns=4).items():
        row(name, f"{milliseconds / len(images):.1f}")


def time_training(random: np.random.Generator) -> None:
    features = random.random((EXAMPLES, FEATURES), np.float32)
    labels = random.integers(0, 2, EXAMPLES)

    def with_pytorch() -> None:
        head = nn.Sequential(
            nn.Linear(FEATURES, HIDDEN), nn.ReLU(), nn.Dropout(0.3), nn.Linear(HIDDEN, 2)
        )
        adam = torch.optim.Adam(head.parameters())
        loss = nn.CrossEntropyLoss(torch.tensor([1.0, 2.0]))
        data = torch.utils.data.TensorDataset(torch.from_numpy(features), torch.from_numpy(labels))
        for _ in range(2):
            for x, y in torch.utils.data.DataLoader(data, 16, shuffle=True):
                adam.zero_grad()
                loss(head(x), y).backward()
                adam.step()

    def with_fedfire() -> None:
        head = Head(FEATURES, HIDDEN)
        settings = experiment(preset="paper")
        sampler = Sampler(Examples(features[:, None], labels), None, ["mean"] * FEATURES, settings)
        with one_thread():
            start = head.initial_weights(random)
            train_locally(head, start, partial(sampler.epoch, random), settings, random)

    rivals = {"PyTorch": with_pytorch, "fedfire": with_fedfire}
    row(f"two epochs of {EXAMPLES:,} images", "ms")
    for name, milliseconds in best_milliseconds(rivals, turns=7).items():
        row(name, f"{milliseconds:.0f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--weights", type=Path, help="of MobileNet-V2")
    arguments = parser.parse_args()

    torch.set_num_threads(1)
    random = np.random.default_rng(0)
    time_backbones(arguments.weights, random)
    time_training(random)


if __name__ == "__main__":
    main()
