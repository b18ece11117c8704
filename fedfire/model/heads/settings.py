"""The settings of local work. An experiment has them all."""

from pydantic import Field

from fedfire.core.registry import Options


class TrainingSettings(Options):
    """How a client optimises."""

    algorithm: str = "fedavg"
    local_epochs: int = Field(2, ge=1)
    batch_size: int = Field(16, ge=1)
    learning_rate: float = Field(1e-3, gt=0)
    weight_decay: float = Field(0, ge=0)
    dropout: float = Field(0.3, ge=0, lt=1)
    fire_weight: float = Field(2, gt=0)
    proximal: float = Field(0, ge=0)
    server_learning_rate: float = Field(1, gt=0)


class SamplingSettings(Options):
    """How a client draws an epoch from its images."""

    balance: bool = True
    altered_views: float = Field(0.4, ge=0, le=1)
    collages: float = Field(0.6, ge=0, le=1)
    fading: float = Field(0.5, ge=0, le=1)
    rehearsal: float = Field(0, ge=0, lt=1, exclude_if=lambda share: not share)
