"""The two groups of settings that a node's local work reads. An experiment has them all."""

from pydantic import Field

from fedfire.core.registry import Options


class SamplingSettings(Options):
    """How a node draws an epoch from its images."""

    balance: bool = Field(True, description="Draw both classes equally often.")
    altered_views: float = Field(
        0.4,
        ge=0,
        le=1,
        description="The share of examples that are seen as video or grey. 0 for DINOv2. With "
        "`two-stage`, 0.5 are seen as a [camera's view](training.md#two-stages).",
    )
    collages: float = Field(
        0.6, ge=0, le=1, description="The share of examples that are pasted into a room."
    )
    fading: float = Field(
        0.5,
        ge=0,
        le=1,
        description="How much a pasted picture's maxima and warm means weaken. More finds more "
        "fires, and raises more false alarms.",
    )
    rehearsal: float = Field(
        0,
        ge=0,
        lt=1,
        exclude_if=lambda share: not share,
        description="The share of each class that is drawn from the public seed images. 0.5 with "
        "`from`.",
    )


class TrainingSettings(Options):
    """How the nodes and the server optimise."""

    algorithm: str = Field(
        "fedavg", description="The [algorithm](training.md#algorithms) of nodes and server."
    )
    local_epochs: int = Field(2, ge=1, description="A node's epochs in each round.")
    batch_size: int = Field(16, ge=1, description="The examples in each of a node's steps.")
    learning_rate: float = Field(1e-3, gt=0, description="The learning rate of the nodes' Adam.")
    weight_decay: float = Field(0, ge=0, description="The weight decay of the nodes' Adam.")
    dropout: float = Field(
        0.3, ge=0, lt=1, description="The share of hidden units that are dropped in training."
    )
    fire_weight: float = Field(
        2, gt=0, description="The weight of a fire in the loss. 1 with `two-stage`."
    )
    proximal: float = Field(0, ge=0, description="FedProx's mu. 0.01 with `fedprox`.")
    server_learning_rate: float = Field(
        1, gt=0, description="The size of the server's step. `algorithm` sets its default."
    )
