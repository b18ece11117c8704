"""The rounds of a campaign, as the ServerApp runs them."""

from collections.abc import Collection, Mapping
from typing import TYPE_CHECKING

from fedfire.consensus import wire_pb2 as wire
from fedfire.consensus.state import Ledger
from fedfire.consensus.state_machine import Outcome, Rulebook
from fedfire.errors import FedfireError
from fedfire.federation.bundle import Bundle
from fedfire.flower.messages import Instruction
from fedfire.flower.questions import Answer, ask
from fedfire.hub.state_store import Archive

if TYPE_CHECKING:
    from flwr.serverapp import Grid


def run_campaign(grid: "Grid", bundle: Bundle) -> None:
    """From wherever the ledger stands, to the end of its campaign."""
    archive, rules = Archive(bundle), bundle.rules
    while True:
        asked = archive.ledger()
        if not (task := asked.task(rules.kit.settings)):
            return
        answers = _gather(grid, asked, task, rules.kit.settings.timeout)
        with archive.lock:
            if (ledger := archive.ledger()).digest != asked.digest:
                continue  # An order came meanwhile.
            archive.conclude(outcome := judge(rules, ledger, answers))
        if not outcome.ledger.affairs.is_training:
            return


def judge(rules: Rulebook, ledger: Ledger, answers: Mapping[str, Answer]) -> Outcome:
    """A reply counts for a site only with that site's signature over the very question."""
    updates: list[wire.Update] = []
    troubles = dict.fromkeys(ledger.retained, "no answer in time")
    for name, answer in sorted(answers.items()):
        update, key = answer.update, ledger.electorate.key(name)
        if update is None:
            troubles[name] = answer.failure
        elif update.node != name or not rules.notary.is_signed(update, key, answer.question):
            troubles[name] = "a reply that it did not sign"
        elif not rules.may_count(ledger, update):
            troubles[name] = "an oversized reply"
        else:
            updates.append(update)
            del troubles[name]
    outcome = rules.conclude(ledger, updates)
    if outcome.record and not outcome.record.admitted:
        troubles = {name: str(why) for name, why in outcome.record.rejected.items()} | troubles
    elif _is_majority(updates, ledger):
        return outcome
    causes = "; ".join(f"{name}: {cause}" for name, cause in list(troubles.items())[:3])
    raise FedfireError(
        f"Too few sites answered after round {ledger.state.round} ({causes}); mend that, and "
        "start the server again to resume."
    )


def _gather(grid: "Grid", ledger: Ledger, task: str, timeout: float) -> dict[str, Answer]:
    """A site that drops out is waited for in one round, and not in the next."""
    state, is_first = ledger.state, ledger.state.round == ledger.affairs.began_after
    credited = {name: state.credited.get(name, 0) for name in ledger.retained}
    awaited = {name for name, last in credited.items() if is_first or last == state.round}

    def is_enough(answered: Collection[str]) -> bool:
        return awaited <= set(answered) and _is_majority(answered, ledger)

    instructions = {n: Instruction(state.round + 1, c, state.weights) for n, c in credited.items()}
    return ask(grid, task, instructions, is_enough, timeout)


def _is_majority(some: Collection[object], ledger: Ledger) -> bool:
    """Or an outage of the honest sites would leave the model to the others."""
    return 2 * len(some) > len(ledger.retained)
