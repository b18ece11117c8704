"""Each backbone's name, and the exact weights that it stands for.

The commands' help lists these, so this module imports nothing.
"""

STARTER = "starter"  # The model that comes with fedfire.

DEFAULT_BACKBONE = "mobilenet-v2"
HUB_MOBILENET = "timm/mobilenetv2_100.ra_in1k"  # The default's architecture, with other weights.
DINO_V2 = "facebook/dinov2-small"
RESNET_18 = "timm/resnet18.a1_in1k"
TWO_STAGE_BACKBONE = "mobilenet-v2+siglip"
SIGLIP = "google/siglip-base-patch16-224"

MOBILENET_REVISION = "5afa12513b048c79b9147a5d210e9bdc50035481"
SIGLIP_REVISION = "7fd15f0689c79d79e38b1c2e2e2370a7bf2761ed"

# torchvision's name for the weights, or the revision on the Hugging Face hub.
BACKBONES = {
    DEFAULT_BACKBONE: "IMAGENET1K_V1",
    DINO_V2: "ed25f3a31f01632728cabb09d1542f84ab7b0056",
    RESNET_18: "491b427b45c94c7fb0e78b5474cc919aff584bbf",
    HUB_MOBILENET: MOBILENET_REVISION,
    TWO_STAGE_BACKBONE: f"{MOBILENET_REVISION}+{SIGLIP_REVISION}",
}
