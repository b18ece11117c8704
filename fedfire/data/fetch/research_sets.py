"""The hybrid paper's tasks, on which defenses are compared."""

from dataclasses import dataclass


@dataclass(frozen=True)
class ResearchSet:
    """A research task's classes and network, and the ``shape`` of one example.

    Images are bytes, by row, column and any channel.
    """

    title: str
    classes: tuple[str, ...]
    shape: tuple[int, ...]
    network: str
    has_images: bool = False


RESEARCH_SETS = {
    "har": ResearchSet(
        "UCI-HAR",
        ("walking", "upstairs", "downstairs", "sitting", "standing", "lying"),
        (561,),
        "fully-connected",
    ),
    "fashion-mnist": ResearchSet(
        "Fashion-MNIST",
        ("top", "trouser", "pullover", "dress", "coat", "sandal", "shirt", "shoe", "bag", "boot"),
        (28, 28),
        "lenet-5",
        has_images=True,
    ),
    "cifar-10": ResearchSet(
        "CIFAR-10",
        ("airplane", "car", "bird", "cat", "deer", "dog", "frog", "horse", "ship", "truck"),
        (32, 32, 3),
        "vit",
        has_images=True,
    ),
}
