"""The kinds of detector that fedfire trains. All that differs between them is declared here."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from fedfire.data.vocabulary import LABELS, LABELS_WITH_SMOKE, Label
from fedfire.model.augment.views import ALL_VIEWS, CAMERA_VIEWS, PLAIN
from fedfire.model.backbones.backbone import Pooling
from fedfire.model.backbones.names import TWO_STAGE_BACKBONE
from fedfire.model.heads.head import Head
from fedfire.model.heads.two_stage_head import TwoStageHead


class Outputs(NamedTuple):
    """The names of the three outputs that a detector's graph has for one hazard."""

    probability: str
    alarm: str
    logit: str


FIRE_OUTPUTS = Outputs("fire_probability", "fire", "fire_logit")
SMOKE_OUTPUTS = Outputs("smoke_probability", "smoke", "smoke_logit")


@dataclass(frozen=True)
class Recipe:
    """One kind of detector: its head, what teaches it, and what it answers."""

    head: type[Head] | type[TwoStageHead]
    poolings: Sequence[Pooling]
    # The labels that it learns, by class number. Images with others are left out.
    labels: tuple[Label, ...]
    # The views in which it trains on each label: the plain one first, and equally many for each.
    views: Mapping[Label, tuple[str, ...]]
    outputs: Sequence[Outputs]
    # Settings by their keys: those that it needs, and those for going on from a trained model.
    defaults: Mapping[str, object] = field(default_factory=dict)
    fine_tuning: Mapping[str, object] = field(default_factory=dict)
    # The linear layer that decides each alarm. A private site fine-tunes only that.
    deciding_layer: str | None = None
    # Whether its detector records how it scores the reference set's fires.
    records_fire_scores: bool = False

    @property
    def knows_smoke(self) -> bool:
        return "smoke" in self.labels


ONE_STAGE = Recipe(
    head=Head,
    poolings=("average", "pyramid"),
    labels=LABELS,
    views=dict.fromkeys(LABELS, ALL_VIEWS),
    outputs=(FIRE_OUTPUTS,),
    fine_tuning={"composites": True, "rehearsal": 0.5},
)

TWO_STAGE = Recipe(
    head=TwoStageHead,
    poolings=("pyramid",),
    labels=LABELS_WITH_SMOKE,
    views={label: (PLAIN, view) for label, view in CAMERA_VIEWS.items()},
    outputs=(FIRE_OUTPUTS, SMOKE_OUTPUTS),
    defaults={"smoke-threshold": 0.5},
    # A site has few examples, and its composites and close-ups do the work of collages and views.
    fine_tuning={
        **ONE_STAGE.fine_tuning,
        "local-epochs": 5,
        "learning-rate": 0.003,
        "collages": 0,
        "altered-views": 0.2,
    },
    deciding_layer="verifier",
    records_fire_scores=True,
)


def recipe_for(backbone: str) -> Recipe:
    """The recipe of the detectors on the backbone with this name."""
    return TWO_STAGE if backbone == TWO_STAGE_BACKBONE else ONE_STAGE
