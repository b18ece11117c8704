"""The exact bytes of the weights that fedfire takes from the Hugging Face hub."""

from typing import NamedTuple

from fedfire.model.backbones.names import (
    BACKBONES,
    DINO_V2,
    HUB_MOBILENET,
    RESNET_18,
    SIGLIP,
    SIGLIP_REVISION,
)


class Checkpoint(NamedTuple):
    """A repository's ``model.safetensors``, less the tensors whose names begin as ``unused``.

    ``size`` and ``sha256`` are of the smaller file that is made of the rest.
    """

    repository: str
    revision: str
    size: int
    sha256: str
    unused: tuple[str, ...] = ()


SCREENER_CHECKPOINT = Checkpoint(
    HUB_MOBILENET,
    BACKBONES[HUB_MOBILENET],
    size=7_400_592,
    sha256="fd974fa6d5ed6d762b1ff8bab6a3662b87efab482b4ae06a0ff817942f636640",
    unused=("conv_head.", "bn2.", "classifier."),
)
VERIFIER_CHECKPOINT = Checkpoint(
    SIGLIP,
    SIGLIP_REVISION,
    size=371_561_656,
    sha256="365731d54eb6bb9f10e943e9175a210e6fe385eadd2b4898c1914693e9f28c03",
    unused=("text_model.", "logit_"),
)
# Their export, which is the same on every machine.
TWO_STAGE_SHA256 = "344730a90aac293dcd432f7e6e65a21a9a6e7acc82f9a14c2c5f2409b8c833de"

ONE_STAGE_CHECKPOINTS = {
    HUB_MOBILENET: Checkpoint(
        HUB_MOBILENET,
        BACKBONES[HUB_MOBILENET],
        size=14_184_144,
        sha256="b5d3375ce53ab095184c4c5a55b1e5f12816423c39da93a7efda8818874ab056",
    ),
    DINO_V2: Checkpoint(
        DINO_V2,
        BACKBONES[DINO_V2],
        size=88_249_928,
        sha256="73b4b912a3d92724ae85ff6a9772b7ea47819f71faad83d5853e08f4209267ea",
    ),
    RESNET_18: Checkpoint(
        RESNET_18,
        BACKBONES[RESNET_18],
        size=46_807_448,
        sha256="ff95e1565d443a716e0d8984a4e8cda2d4add2b2b73d5878e5dd9e3cabaa4879",
    ),
}
