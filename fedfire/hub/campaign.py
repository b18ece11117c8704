"""A campaign that is kept in a fixed server's state."""

from typing import TYPE_CHECKING

from fedfire.consensus.handoff import Handoff
from fedfire.federation.bundle import Bundle
from fedfire.flower.signed import RegisteredRoster
from fedfire.flower.strategy import FederationStrategy, RoundPlan, TooFewRepliesError
from fedfire.hub.state_store import StateStore
from fedfire.rounds.participation import Participation, replies_needed

if TYPE_CHECKING:
    from flwr.serverapp import Grid


def run_campaign(grid: "Grid", bundle: Bundle) -> None:
    """From wherever the state stands, to the end of its campaign."""
    FederationStrategy(_HubCampaign(bundle)).run(grid)


class _HubCampaign:
    """A round during which an admin command came is asked for again."""

    def __init__(self, bundle: Bundle) -> None:
        self._store, self._rules = StateStore(bundle), bundle.rules
        self._asked, self._has_ended = self._store.federation(), False

    def next_round(self) -> RoundPlan | None:
        self._asked = federation = self._store.federation()
        settings = self._rules.task.settings
        if self._has_ended or not (phase := federation.phase):
            return None
        least: Participation = "quorum" if settings.participation == "quorum" else "majority"
        needed = replies_needed(least, len(federation.retained), len(federation.validators.members))
        roster = RegisteredRoster(self._rules, federation, needed)
        return RoundPlan(self._rules.step, phase, federation.state, roster, needed)

    def commit(self, handoff: Handoff) -> None:
        record = handoff.result.record
        if record and not record.admitted:
            rejections = {name: str(why) for name, why in record.rejected.items()}
            raise TooFewRepliesError(record.round, {**rejections, **handoff.troubles})
        with self._store.lock:
            if self._is_current():
                self._store.conclude(self._asked.after_round(handoff.result), record)
                self._has_ended = not record

    def abandon(self, error: TooFewRepliesError) -> None:
        if self._is_current():
            raise error

    def _is_current(self) -> bool:
        return self._store.federation().digest == self._asked.digest
