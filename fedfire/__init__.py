"""Federated indoor fire detection on Flower. docs/api.md describes these names."""

import pkgutil
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from fedfire.api.aggregation import aggregate
    from fedfire.api.detection import load_detector, predict
    from fedfire.api.runs import Run, load_run, simulate
    from fedfire.attacks.base import Attack, Insight, LocalView, OmniscientAttack
    from fedfire.compression.codec import Codec
    from fedfire.core.arrays import Layout
    from fedfire.core.errors import FedfireError
    from fedfire.defenses.base import PreAggregator, Rule
    from fedfire.defenses.decision import Decision
    from fedfire.defenses.round import Round
    from fedfire.model.detector.detector import Detector, Prediction
    from fedfire.training.pytorch.task import TorchTask

# A literal, as code from a Flower app bundle may run where another fedfire is installed.
# A test holds it equal to the version in pyproject.toml.
__version__ = "0.3.0"

__all__ = [
    "Attack",
    "Codec",
    "Decision",
    "Detector",
    "FedfireError",
    "Insight",
    "Layout",
    "LocalView",
    "OmniscientAttack",
    "PreAggregator",
    "Prediction",
    "Round",
    "Rule",
    "Run",
    "TorchTask",
    "aggregate",
    "load_detector",
    "load_run",
    "predict",
    "simulate",
]

# Imported on first use, so that a command or a node pays only for what it needs.
_MODULES = {
    "api.aggregation": {"aggregate"},
    "api.detection": {"load_detector", "predict"},
    "api.runs": {"Run", "load_run", "simulate"},
    "core.arrays": {"Layout"},
    "attacks.base": {"Attack", "Insight", "LocalView", "OmniscientAttack"},
    "compression.codec": {"Codec"},
    "defenses.base": {"PreAggregator", "Rule"},
    "defenses.decision": {"Decision"},
    "defenses.round": {"Round"},
    "core.errors": {"FedfireError"},
    "training.pytorch.task": {"TorchTask"},
    "model.detector.detector": {"Detector", "Prediction"},
}

if not TYPE_CHECKING:  # Or a checker would accept any name.

    def __getattr__(name: str) -> object:
        for module, names in _MODULES.items():
            if name in names:
                return pkgutil.resolve_name(f"{__name__}.{module}:{name}")
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
