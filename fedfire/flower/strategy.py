"""The Strategy of every mode: simulated or deployed, with a fixed server or a rotating one."""

import logging
import time
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol, TypeAlias

from flwr.app import ArrayRecord, ConfigRecord, Message, MetricRecord
from flwr.serverapp import Grid
from flwr.serverapp.strategy import Strategy

from fedfire.core.errors import FedfireError
from fedfire.flower.grid import Inbox, by_sender, instruction
from fedfire.flower.messages import SignedReply, failure_in, request_content, to_arrays
from fedfire.flower.roster import AttributedReply, Roster, UnattributableReplyError
from fedfire.rounds.admit import Rejection, Replies
from fedfire.rounds.messages import Phase, TrainRequest
from fedfire.rounds.participation import Requirements
from fedfire.rounds.state import State
from fedfire.rounds.step import RoundResult, RoundStep, contributors

# How a simulation puts in the forgeries of attackers who see the honest updates.
Interception: TypeAlias = Callable[[State, Replies], Replies]

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class RoundPlan:
    """All that the strategy needs for one round. Only rotation has a ``succession``."""

    step: RoundStep
    phase: Phase
    state: State
    roster: Roster
    needs: Requirements
    succession: Sequence[str] = ()

    @property
    def asked(self) -> list[str]:
        return [name for name in self.roster.members if name not in self.state.evicted]

    def request(self, name: str) -> TrainRequest:
        state = self.state
        return TrainRequest(state.round + 1, state.credited.get(name, 0), state.weights)

    def coordinator(self, present: Collection[str]) -> str | None:
        """The first of the succession who is present, or else the very first."""
        candidates = [name for name in self.succession if name in present] or self.succession
        return candidates[0] if candidates else None


@dataclass(frozen=True)
class RoundOutcome:
    """A round's result, and any signed replies that prove it.

    ``errors`` says why each other member gave none.
    """

    result: RoundResult
    signed_replies: Sequence[SignedReply]
    errors: Mapping[str, str]


class TooFewRepliesError(FedfireError):
    """A round that does not count, because too few members have answered."""

    def __init__(self, round: int, errors: Mapping[str, str]) -> None:
        causes = "; ".join(f"{name}: {cause}" for name, cause in list(errors.items())[:3])
        self.cause = f"Too few nodes answered in round {round} ({causes})"
        super().__init__(f"{self.cause}; mend that, and run the same command to resume.")


class Campaign(Protocol):
    """A series of rounds, and the place where their state is kept."""

    def next_round(self) -> RoundPlan | None: ...

    def commit(self, outcome: RoundOutcome, /) -> None:
        """It may still find that too few have answered."""

    def abandon(self, error: TooFewRepliesError) -> None:
        """The round does not count. Raises unless there is a point in going on."""


class FederationStrategy(Strategy):
    """The Flower Strategy that runs a campaign's rounds.

    Call ``run``: Flower's ``start`` counts from round 1, and so cannot resume or hand over.
    """

    _plan: RoundPlan

    def __init__(self, campaign: Campaign, intercept: Interception | None = None) -> None:
        self._campaign = campaign
        self._intercept = intercept
        self._sent: dict[str, Message] = {}

    def summary(self) -> None:
        settings = self._plan.step.task.settings
        log.info("Defense %s, compression %s", settings.defense, settings.compression)

    def run(self, grid: Grid) -> None:
        while plan := self._campaign.next_round():
            self._plan = plan
            self._sent = {}
            aggregate = self.aggregate_train if plan.phase == "train" else self.aggregate_evaluate
            try:
                aggregate(plan.state.round + 1, self._collect(grid))
            except TooFewRepliesError as error:
                self._campaign.abandon(error)

    def configure_train(
        self, server_round: int, arrays: ArrayRecord, config: ConfigRecord, grid: Grid
    ) -> list[Message]:
        """For the nodes that have not been asked yet."""
        plan = self._plan
        fresh = {}
        for name, node_id in sorted(plan.roster.connected(grid).items()):
            if name in plan.state.evicted or name in self._sent:
                continue
            content = request_content(arrays, server_round, plan.request(name).credited)
            fresh[name] = instruction(grid, node_id, plan.phase, content, str(server_round))
        self._sent |= fresh
        return list(fresh.values())

    def aggregate_train(
        self, server_round: int, replies: Iterable[Message]
    ) -> tuple[ArrayRecord, MetricRecord]:
        result = self._conclude(server_round, replies)
        arrays = to_arrays(result.state.weights, self._plan.step.task.network.layout)
        admitted = len(result.record.admitted) if result.record else 0
        return arrays, MetricRecord({"admitted": admitted})

    def configure_evaluate(
        self, server_round: int, arrays: ArrayRecord, config: ConfigRecord, grid: Grid
    ) -> list[Message]:
        return self.configure_train(server_round, arrays, config, grid)

    def aggregate_evaluate(self, server_round: int, replies: Iterable[Message]) -> MetricRecord:
        selection = self._conclude(server_round, replies).state.selection
        return MetricRecord(selection.validation.model_dump(exclude_none=True) if selection else {})

    def _collect(self, grid: Grid) -> list[Message]:
        """Asks each node once it is connected, until none is at work or awaited, or time is up."""
        plan = self._plan
        configure = self.configure_train if plan.phase == "train" else self.configure_evaluate
        arrays = to_arrays(plan.state.weights, plan.step.task.network.layout)
        for name in plan.roster.held_tensors():
            del arrays[name]

        deadline = time.monotonic() + plan.step.task.settings.timeout
        inbox = Inbox(grid)
        collected: list[Message] = []
        while True:
            inbox.send(configure(plan.state.round + 1, arrays, ConfigRecord(), grid))
            for name, replies in by_sender(self._sent, inbox.pull()).items():
                if any(map(plan.roster.should_ask_again, replies)):
                    del self._sent[name]
                else:
                    collected += replies
            is_done = not inbox.pending and not plan.roster.awaits_more(self._sent)
            if is_done or time.monotonic() >= deadline:
                return collected
            inbox.pause()

    def _conclude(self, round: int, messages: Iterable[Message]) -> RoundResult:
        plan = self._plan
        attributed, errors = self._attribute(messages)
        answered = {reply.node for reply in attributed if reply.content != Rejection.FAILED}
        if len(answered) < plan.needs.replies:
            raise TooFewRepliesError(round, errors or {"the others": plan.roster.why_absent})

        replies: Replies = {
            name: [reply.content for reply in attributed if reply.node == name]
            for name in plan.asked
        }
        if self._intercept and plan.phase == "train":
            replies = self._intercept(plan.state, replies)

        signed_replies = [reply.signed for reply in attributed if reply.signed]
        signed_replies.sort(key=lambda reply: reply.node)
        result = plan.step.conclude(
            plan.state,
            plan.phase,
            replies,
            plan.needs,
            examples=plan.roster.examples,
            coordinator=plan.coordinator(contributors(replies)),
            answered_before=[reply.node for reply in signed_replies if reply.answered_before],
        )
        self._campaign.commit(RoundOutcome(result, signed_replies, errors))
        return result

    def _attribute(
        self, messages: Iterable[Message]
    ) -> tuple[list[AttributedReply], dict[str, str]]:
        """The replies whose senders are known, and why each other member has none."""
        plan = self._plan
        attributed: list[AttributedReply] = []
        errors = dict.fromkeys(plan.asked, plan.roster.why_absent)
        for name, received in by_sender(self._sent, messages).items():
            for message in received:
                reply, cause = self._read(name, message)
                if cause:
                    log.warning("No update from %s: %s", name, cause)
                    errors.pop(name, None)
                    errors = {name: cause} | errors  # In front, as only the first few are shown.
                if reply and not _is_signed_again(reply, attributed):
                    attributed.append(reply)
                    if not cause:
                        errors.pop(reply.node, None)
        return attributed, errors

    def _read(self, name: str, message: Message) -> tuple[AttributedReply | None, str | None]:
        """The reply, if its sender is known, and what is wrong with it, if anything."""
        plan = self._plan
        try:
            reply = plan.roster.attribute(name, plan.phase, plan.request(name), message)
        except UnattributableReplyError as error:
            return None, str(error)
        return reply, failure_in(message)


def _is_signed_again(reply: AttributedReply, earlier: Iterable[AttributedReply]) -> bool:
    """Anyone could have copied a signed reply, so a second one is not held against its signer."""
    return bool(reply.signed) and any(other.node == reply.node for other in earlier)
