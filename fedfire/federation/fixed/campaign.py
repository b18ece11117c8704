"""A campaign that is kept in a fixed server's state."""

from typing import TYPE_CHECKING

from fedfire.federation.fixed.state_store import StateStore
from fedfire.federation.members.bundle import Bundle
from fedfire.federation.members.roster import RegisteredRoster
from fedfire.federation.state.handoff import Handoff
from fedfire.flower.strategy import FederationStrategy, RoundPlan, TooFewRepliesError

if TYPE_CHECKING:
    from flwr.serverapp import Grid


def run_campaign(grid: "Grid", bundle: Bundle) -> None:
    """From wherever the state stands, to the end of its campaign or to an upgrade."""
    FederationStrategy(_HubCampaign(bundle)).run(grid)


class _HubCampaign:
    """A round during which an admin command came is asked for again."""

    def __init__(self, bundle: Bundle) -> None:
        self._store, self._state_machine = StateStore(bundle), bundle.state_machine
        self._asked = self._store.federation()

    def next_round(self) -> RoundPlan | None:
        federation, began = self._store.federation(), self._asked.control
        is_the_same = (began.campaign, began.upgrade) == (
            federation.control.campaign,
            federation.control.upgrade,
        )
        if not is_the_same or not (phase := federation.phase):
            return None
        self._asked, roster = federation, RegisteredRoster(self._state_machine, federation)
        step = self._state_machine.step(federation)
        return RoundPlan(step, phase, federation.state, roster, federation.requirements)

    def commit(self, handoff: Handoff) -> None:
        record = handoff.result.record
        if record and not record.admitted:
            others = {n: str(why) for n, why in record.rejected.items() if n not in handoff.errors}
            raise TooFewRepliesError(record.round, {**handoff.errors, **others})
        with self._store.lock:
            if self._is_current():
                self._store.conclude(self._asked.after_round(handoff.result), record)

    def abandon(self, error: TooFewRepliesError) -> None:
        if self._is_current():
            raise error

    def _is_current(self) -> bool:
        return self._store.federation().digest == self._asked.digest
