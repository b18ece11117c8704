"""A finished run's summary."""

from pydantic import Field

from fedfire.core.formatting import percent, plural
from fedfire.core.storage import Record
from fedfire.data.vocabulary import COMPOSITE, SYNTHETIC
from fedfire.model.heads.metrics import Rates, SmokeRates
from fedfire.privacy.accounting import Guarantee


class Summary(Record):
    """The result of a finished run.

    In place of ``test``, a research task has ``accuracy`` and ``confusion``, true class by answer.
    """

    rounds: int
    model_sha256: str
    uplink_bytes_per_update: int
    attackers: list[str] | None
    evicted: dict[str, int]
    test: Rates | None
    test_by_source: dict[str, Rates]
    selected_round: int
    validation: Rates | None
    eviction_reasons: dict[str, str]
    rejections: dict[str, dict[str, int]]
    backbone: str
    parameters: int
    synthetic: bool
    accuracy: float | None = None
    confusion: list[list[int]] | None = None
    smoke: SmokeRates | None = Field(None, exclude_if=lambda rates: rates is None)
    composite: bool = Field(False, exclude_if=lambda is_composite: not is_composite)
    backdoor_success: float | None = Field(None, exclude_if=lambda share: share is None)
    # At a site, what it has spent so far. In a simulation, the most that an honest node has.
    privacy: Guarantee | None = None

    @property
    def test_name(self) -> str:
        return "composite test split" if self.composite else "test split"

    def describe(self) -> list[str]:
        """The course of the run, in lines for people."""
        size = self.uplink_bytes_per_update
        ratio = 4 * self.parameters / max(1, size)
        lines = [
            f"Trained for {plural(self.rounds, 'round')} on {self.backbone}.",
            f"Selected the model of round {self.selected_round}: {self.model_sha256}",
            f"Each update took {size:,} bytes (compressed {ratio:.0f}x).",
        ]
        if self.privacy:
            spent = self.privacy
            lines.append(f"Privacy spent: epsilon {spent.epsilon:.3g} at delta {spent.delta:g}.")
        if self.attackers:
            lines.append(f"Attackers: {', '.join(self.attackers)}")
        if self.backdoor_success is not None:
            lines.append(f"The backdoor hides {self.backdoor_success:.1%} of the found test fires.")
        for node, round in self.evicted.items():
            lines.append(f"Evicted {node} in round {round}: {self.eviction_reasons[node]}")
        for node, counts in self.rejections.items():
            causes = ", ".join(f"{count} x {cause}" for cause, count in counts.items())
            lines.append(f"Rejected from {node}: {causes}")
        return lines

    def describe_test(self) -> list[str]:
        """The result in one line, and any warning."""
        if self.test:
            accuracy = percent(self.test.balanced_accuracy)
            result = f"Balanced accuracy on the {self.test_name}: {accuracy}"
        elif self.accuracy is not None:
            result = f"Accuracy on the test split: {self.accuracy:.3f}"
        else:
            result = "The data set has no test split, so the model is untested."
        return [result, *self.remarks()]

    def remarks(self) -> list[str]:
        """What follows the result: the figures for smoke, and any warning."""
        lines = []
        if self.smoke:
            lines.append(self.smoke.describe())
        if self.composite:
            lines.append(COMPOSITE)
        if self.synthetic:
            lines.append(SYNTHETIC)
        return lines
