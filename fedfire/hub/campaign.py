"""The rounds of a campaign, as the ServerApp runs them."""

from collections.abc import Collection, Mapping
from typing import TYPE_CHECKING

from fedfire.consensus import wire_pb2 as wire
from fedfire.consensus.state import FederationState
from fedfire.consensus.state_machine import StateMachine, Transition
from fedfire.errors import FedfireError
from fedfire.federation.bundle import Bundle
from fedfire.flower.messages import TrainRequest
from fedfire.flower.questions import Answer, ask
from fedfire.hub.state_store import StateStore

if TYPE_CHECKING:
    from flwr.serverapp import Grid


def run_campaign(grid: "Grid", bundle: Bundle) -> None:
    """From wherever the ledger stands, to the end of its campaign."""
    store, rules = StateStore(bundle), bundle.rules
    while True:
        asked = store.federation()
        if not (phase := asked.phase(rules.kit.settings)):
            return
        answers = _gather(grid, asked, phase, rules.kit.settings.timeout)
        with store.lock:
            if (federation := store.federation()).digest != asked.digest:
                continue  # An order came meanwhile.
            store.conclude(transition := judge(rules, federation, answers))
        if not transition.federation.control.is_training:
            return


def judge(
    rules: StateMachine, federation: FederationState, answers: Mapping[str, Answer]
) -> Transition:
    """A reply counts for a site only with that site's signature over the very question."""
    updates: list[wire.Update] = []
    troubles = dict.fromkeys(federation.retained, "no answer in time")
    for name, answer in sorted(answers.items()):
        update, key = answer.update, federation.validators.key(name)
        if update is None:
            troubles[name] = answer.failure
        elif update.node != name or not rules.domain.is_signed(update, key, answer.question):
            troubles[name] = "a reply that it did not sign"
        elif not rules.may_count(federation, update):
            troubles[name] = "an oversized reply"
        else:
            updates.append(update)
            del troubles[name]
    transition = rules.conclude(federation, updates)
    if transition.record and not transition.record.admitted:
        troubles = {name: str(why) for name, why in transition.record.rejected.items()} | troubles
    elif _is_majority(updates, federation):
        return transition
    causes = "; ".join(f"{name}: {cause}" for name, cause in list(troubles.items())[:3])
    raise FedfireError(
        f"Too few sites answered after round {federation.state.round} ({causes}); mend that, and "
        "start the server again to resume."
    )


def _gather(
    grid: "Grid", federation: FederationState, phase: str, timeout: float
) -> dict[str, Answer]:
    """A site that drops out is waited for in one round, and not in the next."""
    state, is_first = federation.state, federation.state.round == federation.control.began_after
    credited = {name: state.credited.get(name, 0) for name in federation.retained}
    awaited = {name for name, last in credited.items() if is_first or last == state.round}

    def is_enough(answered: Collection[str]) -> bool:
        return awaited <= set(answered) and _is_majority(answered, federation)

    instructions = {n: TrainRequest(state.round + 1, c, state.weights) for n, c in credited.items()}
    return ask(grid, phase, instructions, is_enough, timeout)


def _is_majority(some: Collection[object], federation: FederationState) -> bool:
    """Or an outage of the honest sites would leave the model to the others."""
    return 2 * len(some) > len(federation.retained)
