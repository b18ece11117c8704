"""What happened in one round."""

from fedfire.core.formatting import plural
from fedfire.core.storage import Record
from fedfire.model.heads.metrics import Rates
from fedfire.rounds.admit import Rejection


class RoundRecord(Record):
    """The stored account of one round.

    ``validation`` is for the model that the round began with.
    ``weights`` says what each update counted for; rules that work by coordinate leave it empty.
    A research task has ``accuracy`` instead, of the model that the round ended with.
    """

    round: int
    coordinator: str | None = None
    admitted: list[str]
    rejected: dict[str, Rejection]
    weights: dict[str, float] = {}
    suspects: dict[str, str] = {}
    evictions: dict[str, str] = {}
    reinstated: list[str] = []
    chosen: str | None = None
    validation: Rates = Rates()
    accuracy: float | None = None
    heterogeneity: float | None = None
    payload_bytes: dict[str, int] = {}

    def describe(self, *, is_composite: bool = False) -> str:
        """One line for the log."""
        notes = [plural(len(self.admitted), "update")]
        score = self.validation.balanced_accuracy
        if score is not None:
            kind = "composite validation" if is_composite else "validation"
            notes.append(f"{kind} before it {score:.3f}")
        if self.accuracy is not None:
            notes.append(f"validation after it {self.accuracy:.3f}")
        if self.chosen:
            notes.append(f"chose {self.chosen}")
        notes += [f"{node} reinstated" for node in self.reinstated]
        notes += [f"{node} rejected ({why})" for node, why in self.rejected.items()]
        notes += [f"{node} left out" for node in self.suspects if node not in self.evictions]
        notes += [f"{node} evicted: {why}" for node, why in self.evictions.items()]

        led = f", led by {self.coordinator}" if self.coordinator else ""
        return f"Round {self.round}{led}: {'; '.join(notes)}"
