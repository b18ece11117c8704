"""The backbone and local training, beside eager PyTorch, on one thread."""

import argparse
from functools import partial
from pathlib import Path

import numpy as np
import torch
import torchvision
from torch import nn

from benchmarks.timing import best_milliseconds, row
from fedfire.core.determinism import one_thread
from fedfire.model.backbones.catalogue import obtain_backbone
from fedfire.model.heads.examples import Examples
from fedfire.model.heads.head import Head
from fedfire.model.heads.sampling import Sampler
from fedfire.model.heads.training import train_locally
from fedfire.training.settings.experiment import experiment

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--weights", type=Path, help="of MobileNet-V2")
weights = parser.parse_args().weights
torch.set_num_threads(1)
random = np.random.default_rng(0)

network = torchvision.models.mobilenet_v2().eval()  # Its speed does not depend on its weights.
images = random.integers(0, 256, (16, 224, 224, 3), np.uint8)


@torch.inference_mode()
def eager(batch_size):
    for batch in torch.from_numpy(images).split(batch_size):
        pixels = (batch.permute(0, 3, 1, 2).contiguous() / 255 - 0.45) / 0.225
        network.features(pixels).mean((2, 3))


def exported(name, pooling, file=None):
    backbone = obtain_backbone(name, pooling, file)
    return lambda: [backbone.features(image) for image in images]


rivals = {f"eager torchvision, batch {size}": partial(eager, size) for size in (1, 2, 4, 16)}
rivals["mobilenet-v2, paper"] = exported("mobilenet-v2", "average", weights)
rivals["mobilenet-v2, default"] = exported("mobilenet-v2", "pyramid", weights)
rivals |= {
    name: exported(name, "pyramid") for name in ("timm/resnet18.a1_in1k", "facebook/dinov2-small")
}
row("backbone", "ms an image")
for name, milliseconds in best_milliseconds(rivals, turns=4).items():
    row(name, f"{milliseconds / len(images):.1f}")

features, labels = random.random((1841, 1280), np.float32), random.integers(0, 2, 1841)


def usual_loop():
    head = nn.Sequential(nn.Linear(1280, 256), nn.ReLU(), nn.Dropout(0.3), nn.Linear(256, 2))
    adam, loss = torch.optim.Adam(head.parameters()), nn.CrossEntropyLoss(torch.tensor([1.0, 2.0]))
    examples = torch.utils.data.TensorDataset(torch.from_numpy(features), torch.from_numpy(labels))
    for _ in range(2):
        for x, y in torch.utils.data.DataLoader(examples, 16, shuffle=True):
            adam.zero_grad()
            loss(head(x), y).backward()
            adam.step()


def ours():
    head, settings = Head(1280, 256), experiment(preset="paper")
    sampler = Sampler(Examples(features[:, None], labels), None, ["mean"] * 1280, settings)
    with one_thread():
        train_locally(
            head, head.initial_weights(random), partial(sampler.epoch, random), settings, random
        )


row("two epochs of 1,841 images", "ms")
for name, milliseconds in best_milliseconds(
    {"PyTorch": usual_loop, "fedfire": ours}, turns=7
).items():
    row(name, f"{milliseconds:.0f}")
