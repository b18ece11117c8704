"""The round loop of a fixed server."""

import logging
from dataclasses import replace

from flwr.app import ArrayRecord, ConfigRecord
from flwr.serverapp import Grid

from fedfire.errors import FedfireError
from fedfire.flower.grid import exchange
from fedfire.flower.strategy import FireStrategy
from fedfire.rounds.admit import Rejection
from fedfire.rounds.election import Rotation
from fedfire.rounds.record import RoundRecord
from fedfire.rounds.selection import is_finished
from fedfire.rounds.state import State
from fedfire.runs.folder import RunFolder

_ATTEMPTS = 3
_ABSENCES = {Rejection.NO_REPLY, Rejection.FAILED}

log = logging.getLogger(__name__)


def run_rounds(grid: Grid, strategy: FireStrategy, folder: RunFolder) -> None:
    """Train until the run is finished, saving each round, and validate the last model."""
    settings = strategy.kit.settings
    folder.rewind(strategy.state)
    while not is_finished(strategy.state, settings):
        requests = folder.reinstatement_requests()
        reinstated = [node for node in requests if node in strategy.state.evicted]
        for node in reinstated:
            strategy.state = strategy.state.reinstating(node)
        asked = [name for name in strategy.roster.names if name not in strategy.state.evicted]
        _train_round(grid, strategy)
        record = strategy.record.model_copy(update={"reinstated": reinstated})
        if settings.rotate:
            strategy.state, record = _hand_on(strategy.state, record, asked, folder)
        folder.save_round(strategy.state, record)
        for request in requests.values():
            request.unlink()
        log.info("%s", record.describe())
    number = strategy.state.round
    messages = strategy.configure_evaluate(number, ArrayRecord(), ConfigRecord(), grid)
    strategy.aggregate_evaluate(number, exchange(grid, messages, settings.timeout))


def _hand_on(
    state: State, record: RoundRecord, asked: list[str], folder: RunFolder
) -> tuple[State, RoundRecord]:
    """The paper's rotation in one process: the next coordinator gets only what is serialised."""
    answered = [name for name in asked if record.rejected.get(name) not in _ABSENCES]
    rotation = state.rotation or Rotation()
    coordinator = next(name for name in rotation.succession(asked) if name in answered)
    handoff = replace(state, rotation=rotation.after(coordinator, asked, answered)).pack()
    return State.unpack(handoff, folder.path), record.model_copy(
        update={"coordinator": coordinator}
    )


def _train_round(grid: Grid, strategy: FireStrategy) -> None:
    """A round that nobody answers does not count, so an outage costs the run nothing."""
    before, number = strategy.state, strategy.state.round + 1
    for _ in range(_ATTEMPTS):
        strategy.state = before
        messages = strategy.configure_train(number, ArrayRecord(), ConfigRecord(), grid)
        replies = exchange(grid, messages, strategy.kit.settings.timeout)
        strategy.aggregate_train(number, replies)
        if strategy.record.admitted or set(strategy.record.rejected.values()) - _ABSENCES:
            return
    failures = [reply.error.reason for reply in replies if reply.has_error()]
    cause = next(iter(failures), "no update in time" if messages else strategy.roster.last_failure)
    raise FedfireError(
        f"No node answered in round {number} ({str(cause).rstrip('.')}); "
        "mend that, and run the same command to resume."
    )
