"""Rules that turn a round's updates into one, and steps that may come before a rule."""

from typing import TYPE_CHECKING

from fedfire.core.registry import Registry

if TYPE_CHECKING:
    from fedfire.defenses.base import PreAggregator, Rule

RULES: "Registry[Rule]" = Registry(
    "defense",
    __name__,
    {
        "evidence": "evidence.rule:Evidence",
        "fedavg": "averages:FedAvg",
        "krum": "krum:Krum",
        "multi-krum": "krum:MultiKrum",
        "median": "averages:Median",
        "trimmed-mean": "averages:TrimmedMean",
        "geometric-median": "geometric_median:GeometricMedian",
        "centered-clipping": "averages:CenteredClipping",
        "dnc": "dnc:DivideAndConquer",
        "signguard": "signguard:SignGuard",
        "safeguard": "safeguard:Safeguard",
        "hybrid": "hybrid:Hybrid",
        "bulyan": "krum:Bulyan",
        "fltrust": "fltrust:FLTrust",
    },
    base="base:Rule",
    group="defenses",
)

STEPS: "Registry[PreAggregator]" = Registry(
    "defense step",
    __name__,
    {
        "arc": "steps:AdaptiveClipping",
        "nnm": "steps:NeighbourMixing",
        "bucketing": "steps:Bucketing",
    },
    base="base:PreAggregator",
    group="steps",
)
