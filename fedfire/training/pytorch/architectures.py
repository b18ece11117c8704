"""The networks of the image tasks. Each takes flat rows of pixels.

References: LeCun, Bottou, Bengio and Haffner, "Gradient-Based Learning Applied to Document
Recognition", 1998; Dosovitskiy et al., "An Image Is Worth 16x16 Words", 2021.
"""

from collections.abc import Callable

import torch
from torch import Tensor, nn

_PATCH = 4
_WIDTH = 64
_DEPTH = 4
_HEADS = 4


def lenet_5(classes: int) -> nn.Module:
    return nn.Sequential(
        nn.Unflatten(1, (1, 28, 28)),
        nn.Conv2d(1, 6, 5, padding=2),
        nn.ReLU(),
        nn.AvgPool2d(2),
        nn.Conv2d(6, 16, 5),
        nn.ReLU(),
        nn.AvgPool2d(2),
        nn.Flatten(),
        nn.Linear(400, 120),
        nn.ReLU(),
        nn.Linear(120, 84),
        nn.ReLU(),
        nn.Linear(84, classes),
    )


class VisionTransformer(nn.Module):
    """A small vision transformer for 32 x 32 pixels, which classifies the mean of its tokens."""

    def __init__(self, classes: int) -> None:
        super().__init__()
        self.embedding = nn.Conv2d(3, _WIDTH, _PATCH, _PATCH)
        self.positions = nn.Parameter(0.02 * torch.randn((32 // _PATCH) ** 2, _WIDTH))
        blocks = (
            nn.TransformerEncoderLayer(
                _WIDTH, _HEADS, 2 * _WIDTH, dropout=0, batch_first=True, norm_first=True
            )
            for _ in range(_DEPTH)
        )
        self.encoder = nn.Sequential(*blocks, nn.LayerNorm(_WIDTH))
        self.output = nn.Linear(_WIDTH, classes)

    def forward(self, rows: Tensor) -> Tensor:
        patches = self.embedding(rows.reshape(-1, 32, 32, 3).permute(0, 3, 1, 2))
        tokens = self.encoder(patches.flatten(2).transpose(1, 2) + self.positions)
        logits: Tensor = self.output(tokens.mean(dim=1))
        return logits


ARCHITECTURES: dict[str, Callable[[int], nn.Module]] = {
    "lenet-5": lenet_5,
    "vit": VisionTransformer,
}
