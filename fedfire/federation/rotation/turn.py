"""A coordinator's turn: a campaign of one round, whose handoff becomes a block."""

import time
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from fedfire.core.storage import write_atomically
from fedfire.federation.members.bundle import Bundle
from fedfire.federation.members.participant import as_update
from fedfire.federation.members.roster import RotatingRoster
from fedfire.federation.rotation.consensus.proposer import Handoff
from fedfire.federation.state import wire_pb2 as wire
from fedfire.federation.state.federation_state import FederationState
from fedfire.federation.state.scores import publish
from fedfire.federation.state.state_machine import StateMachine
from fedfire.flower.roster import wait_for_nodes
from fedfire.flower.strategy import FederationStrategy, RoundOutcome, RoundPlan, TooFewRepliesError

if TYPE_CHECKING:
    from flwr.serverapp import Grid


def coordinate(
    grid: "Grid", state_machine: StateMachine, federation: FederationState, name: str
) -> Handoff | None:
    """None if too few have answered."""
    turn = _Turn(state_machine, federation, name)
    FederationStrategy(turn).run(grid)
    return turn.handoff


def coordinate_on_superlink(grid: "Grid", bundle: Bundle, config: Mapping[str, object]) -> None:
    """In the ServerApp's process. It leaves the updates and their scores in the file ``out``."""
    seconds_left = float(str(config["deadline"])) - time.time()
    wait_for_nodes(grid, int(str(config["nodes"])), seconds_left / 2)

    federation = bundle.block_store.load()
    body = wire.Body()
    if federation.height == config["committed"]:
        handoff = coordinate(grid, bundle.state_machine, federation, bundle.name)
        if handoff:
            body = wire.Body(updates=handoff.updates, scores=publish(handoff.result.scores))
    write_atomically(Path(str(config["out"])), body.SerializeToString())


class _Turn:
    """A campaign of one round, which keeps its outcome as a ``handoff``."""

    def __init__(self, state_machine: StateMachine, federation: FederationState, name: str) -> None:
        self.handoff: Handoff | None = None
        self._plan: RoundPlan | None = None
        if federation.phase:
            self._plan = RoundPlan(
                step=state_machine.step(federation),
                phase=federation.phase,
                state=federation.state,
                roster=RotatingRoster(state_machine, federation),
                needs=federation.requirements,
                succession=[name],
            )

    def next_round(self) -> RoundPlan | None:
        plan = self._plan
        self._plan = None
        return plan

    def commit(self, outcome: RoundOutcome) -> None:
        updates = [as_update(reply) for reply in outcome.signed_replies]
        self.handoff = Handoff(outcome.result, updates)

    def abandon(self, error: TooFewRepliesError) -> None:
        """The replica asks again for as long as it has the turn."""
