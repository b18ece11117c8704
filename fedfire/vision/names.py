"""Each backbone's name, and the exact weights that it stands for."""

DEFAULT_BACKBONE = "mobilenet-v2"

# torchvision's name for the weights, or the revision on the Hugging Face hub.
BACKBONES = {
    DEFAULT_BACKBONE: "IMAGENET1K_V1",
    "facebook/dinov2-small": "ed25f3a31f01632728cabb09d1542f84ab7b0056",
    "timm/resnet18.a1_in1k": "491b427b45c94c7fb0e78b5474cc919aff584bbf",
}
