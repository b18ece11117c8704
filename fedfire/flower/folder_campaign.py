"""A campaign that is kept in a run folder: any simulation, and ``flwr run`` on real nodes."""

import logging
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from flwr.app import RecordDict
from flwr.serverapp import Grid

from fedfire.core.errors import FedfireError
from fedfire.core.storage import file_sha256
from fedfire.flower.remote import task_content
from fedfire.flower.roster import SelfNamedRoster
from fedfire.flower.strategy import (
    FederationStrategy,
    Interception,
    RoundOutcome,
    RoundPlan,
    TooFewRepliesError,
)
from fedfire.privacy.accounting import Guarantee
from fedfire.rounds.admit import ABSENCES
from fedfire.rounds.election import Rotation
from fedfire.rounds.participation import Requirements
from fedfire.rounds.selection import is_finished
from fedfire.rounds.state import State
from fedfire.rounds.step import RoundStep
from fedfire.training.runs.finish import finish
from fedfire.training.runs.folder import RunConfig, RunFolder
from fedfire.training.runs.summary import Summary
from fedfire.training.settings.experiment import Experiment
from fedfire.training.tasks.base import Task

_MAX_ATTEMPTS = 3
_NO_DATASET = "data"

log = logging.getLogger(__name__)


def train_in_folder(
    grid: Grid,
    task: Task,
    folder: RunFolder,
    *,
    is_simulated: bool,
    overwrite: bool = False,
    intercept: Interception | None = None,
    timed: Callable[[list[float]], None] | None = None,
) -> Summary:
    """Run, resume or just read it. ``timed`` is given each aggregation's processor time."""
    settings = task.settings
    if settings.start and settings.start.resolve().is_relative_to(folder.path.resolve()):
        raise FedfireError(f"{folder.path} holds the model to start from; use a new folder.")
    config = RunConfig(
        settings=settings,
        dataset=(task.dataset or folder.path / _NO_DATASET).absolute(),
        images=task.digest,
        backbone=task.fingerprint,
        start=file_sha256(settings.start) if settings.start else None,
    )
    with folder.claimed(config, overwrite=overwrite):
        if folder.is_finished:
            log.info("%s is already finished, and stays as it is.", folder.path)
            return folder.summary()

        if is_simulated:  # On every core, under one progress bar, and before any time limit.
            task.prefetch()
        if not task.dataset:
            task.write_partition(None, config.dataset)
        names = task.write(folder.path)
        shared = None if is_simulated else task_content(task, folder.path, names)

        campaign = _FolderCampaign(grid, RoundStep(task), folder, shared)
        FederationStrategy(campaign, intercept).run(grid)
        if not campaign.state.credited:
            raise FedfireError(
                f"Every update was rejected; rounds.jsonl in {folder.path} says why."
            )

        if timed:
            timed(campaign.seconds)
        if not is_simulated:
            return finish(folder, task, campaign.state, None)
        attackers = settings.attacker_names
        return finish(folder, task, campaign.state, attackers, _most_spent(folder, settings))


def _most_spent(folder: RunFolder, settings: Experiment) -> Guarantee | None:
    """The most that an honest node has spent, or None if one has no budget."""
    honest = [name for name in settings.node_names if name not in settings.attacker_names]
    ledgers = [folder.ledger(name) for name in honest]
    if not all(ledger.path.exists() for ledger in ledgers):
        return None
    return max((ledger.spending() for ledger in ledgers), key=lambda spent: spent.epsilon)


class _FolderCampaign:
    """A campaign whose rounds are planned here and saved to a run folder.

    Real nodes are sent the ``shared`` task, and choose their own names.
    """

    def __init__(
        self, grid: Grid, step: RoundStep, folder: RunFolder, shared: RecordDict | None
    ) -> None:
        settings = step.task.settings
        state = folder.state() or step.initial_state()

        self._grid = grid
        self._step = step
        self._folder = folder
        self._settings = settings
        self.state = state
        self.seconds: list[float] = []

        known = sorted({*state.credited, *state.evicted}) if shared else settings.node_names
        self._roster = SelfNamedRoster(known, settings.nodes, step.task.fingerprint, shared)
        self._failures = 0
        self._has_ended = False
        self._all_abstain = False
        self._reinstatement_requests: dict[str, Path] = {}

        folder.rewind(state)
        if state.round:
            log.info("Resuming after round %d.", state.round)

    def next_round(self) -> RoundPlan | None:
        if self._has_ended:
            return None

        settings = self._settings
        state = self.state
        is_last = self._all_abstain or is_finished(state, settings)
        self._reinstatement_requests = {} if is_last else self._folder.reinstatement_requests()
        for node in self._reinstated:
            state = state.reinstating(node)

        self._roster.refresh(self._grid, settings.timeout)
        retained = settings.nodes - len(state.evicted)
        needs = Requirements.of(settings.participation, retained, settings.nodes)
        plan = RoundPlan(self._step, "evaluate" if is_last else "train", state, self._roster, needs)
        if settings.rotate:
            rotation = state.rotation or Rotation()
            return replace(plan, succession=rotation.succession(plan.asked))
        return plan

    def commit(self, outcome: RoundOutcome) -> None:
        state = outcome.result.state
        record = outcome.result.record
        if not record:
            self.state = state
            self._has_ended = True
            return
        if not record.admitted and ABSENCES.issuperset(record.rejected.values()):
            if outcome.errors or not self.state.credited:
                raise TooFewRepliesError(record.round, outcome.errors or {"all": "no examples"})
            log.info("No node has an update left to give, so the run ends.")
            self._all_abstain = True
            return

        record = record.model_copy(update={"reinstated": self._reinstated})
        if record.coordinator:  # The next coordinator gets only what is serialised.
            state = State.unpack(state.pack(), self._folder.path)
        self.state = state
        self._folder.save_round(self.state, record)
        for request in self._reinstatement_requests.values():
            request.unlink()
        self._failures = 0
        self.seconds.append(outcome.result.seconds)
        log.info("%s", record.describe(is_composite=self._settings.composites))

    def abandon(self, error: TooFewRepliesError) -> None:
        self._failures += 1
        if self._failures == _MAX_ATTEMPTS:
            raise error

    @property
    def _reinstated(self) -> list[str]:
        return [node for node in self._reinstatement_requests if node in self.state.evicted]
