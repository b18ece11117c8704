"""Rules that turn a round's updates into one, and steps that may come before a rule."""

from typing import TYPE_CHECKING

from fedfire.core.registry import Registry

if TYPE_CHECKING:
    from fedfire.defenses.base import PreAggregator, Rule

RULES: "Registry[Rule]" = Registry(
    "defense",
    __name__,
    {
        "evidence": "evidence:Evidence",
        "fedavg": "fedavg:FedAvg",
        "krum": "krum:Krum",
        "multi-krum": "krum:MultiKrum",
        "median": "trimmed_mean:Median",
        "trimmed-mean": "trimmed_mean:TrimmedMean",
        "geometric-median": "geometric_median:GeometricMedian",
        "centered-clipping": "centered_clipping:CenteredClipping",
        "dnc": "dnc:DivideAndConquer",
        "signguard": "signguard:SignGuard",
        "safeguard": "safeguard:Safeguard",
        "hybrid": "hybrid:Hybrid",
        "bulyan": "bulyan:Bulyan",
        "fltrust": "fltrust:FLTrust",
    },
    base="base:Rule",
    group="defenses",
)

STEPS: "Registry[PreAggregator]" = Registry(
    "defense step",
    __name__,
    {
        "arc": "adaptive_clipping:AdaptiveClipping",
        "nnm": "neighbour_mixing:NeighbourMixing",
        "bucketing": "bucketing:Bucketing",
    },
    base="base:PreAggregator",
    group="steps",
)
