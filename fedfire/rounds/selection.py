"""Chooses the model, and when to stop, from the rates that nodes report."""

from collections.abc import Collection
from dataclasses import replace
from statistics import median

from fedfire.model.heads.metrics import Rates
from fedfire.rounds.state import Selection, State
from fedfire.training.settings.experiment import Experiment

_MIN_WITNESSES = 3  # Among fewer, one Byzantine client moves the median as far as it likes.


def median_rates(reports: Collection[Rates], nodes: int) -> Rates:
    """Each class's median over the nodes that hold it, or None if they are too few.

    A federation too small to bear a Byzantine member does without any one node's rates.
    """
    needed = min(_MIN_WITNESSES, max(1, nodes - 1))

    def combined(rates: list[float | None]) -> float | None:
        known = [rate for rate in rates if rate is not None]
        if len(known) < needed:
            return None
        return median(known)

    return Rates(
        fire_recall=combined([report.fire_recall for report in reports]),
        false_alarm_rate=combined([report.false_alarm_rate for report in reports]),
    )


def with_validation(state: State, validation: Rates, *, evicts: bool = False) -> State:
    """Selects the state's model if it is the best so far. ``evicts`` is about this round."""
    score = validation.balanced_accuracy
    has_just_evicted = any(eviction.round == state.round for eviction in state.evicted.values())
    if score is None and not (evicts or has_just_evicted):
        return state
    if score is None or state.round == 0:
        # Or an eviction that leaves too few witnesses would freeze the choice at an early model.
        return replace(state, selection=None, best=None)
    if state.selection and score <= (state.selection.validation.balanced_accuracy or 0):
        return state
    selection = Selection(round=state.round, validation=validation)
    return replace(state, selection=selection, best=state.weights)


def is_finished(state: State, settings: Experiment, began_after: int = 0) -> bool:
    """After a set number of rounds; or else when patience or the rounds run out."""
    rounds = state.round - began_after
    if settings.rounds:
        return rounds >= settings.rounds
    if rounds >= settings.max_rounds:
        return True
    validated = state.round - 1  # Nodes report on a model while they train the next.
    return state.selection is not None and validated - state.selection.round >= settings.patience
