"""A node's part in deciding blocks. One thread calls it, and it knows nothing of the network."""

import logging
import time
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Protocol

from fedfire.consensus import wire_pb2 as wire
from fedfire.consensus.block_store import Store
from fedfire.consensus.charter import RULES_VERSION
from fedfire.consensus.double_sign_guard import Voice
from fedfire.consensus.height_state import Sitting, signed_copy
from fedfire.consensus.mempool import Docket
from fedfire.consensus.signing import sha256
from fedfire.consensus.state import Ledger
from fedfire.consensus.state_machine import Outcome
from fedfire.consensus.state_sync import advance, leap
from fedfire.consensus.tendermint import Backed, Commit, Effect, Propose, Timer
from fedfire.consensus.validation import Objection, is_whole, review
from fedfire.consensus.votes import Step, Vote
from fedfire.federation.bundle import Bundle

_MOST_ITEMS = 64  # Of each kind in an envelope, for each member.

log = logging.getLogger(__name__)


class Surroundings(Protocol):
    """Callbacks come back on the replica's thread."""

    def tell(self, envelope: wire.Envelope) -> None: ...

    def propose(self, envelope: wire.Envelope) -> None: ...

    def later(self, seconds: float, then: Callable[[], None]) -> None: ...

    def collect(self, ledger: Ledger, then: Callable[[list[wire.Update]], None]) -> None: ...

    def committed(self, outcome: Outcome, *, live: bool) -> None: ...


class Replica:
    def __init__(self, bundle: Bundle, store: Store, surroundings: Surroundings) -> None:
        self.name, self._key, self.rules = bundle.name, bundle.key, bundle.rules
        self._store, self._around = store, surroundings
        self._docket = Docket(self.rules)
        self._pledged = pledge = store.pledge()
        self._certificate: Sequence[wire.Vote] = []
        self.objections: deque[str] = deque(maxlen=5)
        self.ledger = store.load()
        self.voice = Voice(self.name, pledge, self.ledger)
        self.sitting = self._next_sitting()
        if pledge and pledge.height == self.sitting.height:
            self.sitting.resume(self.voice.after(self.ledger), pledge, store.locked_block())

    @property
    def silent_through(self) -> int | None:
        return self.voice.silent_through

    def start(self) -> None:
        if self.sitting.consensus.is_started:
            self._carry_out(self.sitting.consensus.start())
        self._orient()
        self.wake()

    def wake(self) -> None:
        """Begin the next block if there is anything for it to hold."""
        ledger, consensus = self.ledger, self.sitting.consensus
        if not consensus.is_started and (
            ledger.affairs.is_training
            or self._docket.orders(ledger)
            or self._docket.double_talk(ledger)
            or self.rules.is_due(ledger, time.time())
        ):
            self._carry_out(consensus.start())

    def envelope(self) -> wire.Envelope:
        """All that a peer needs from this node, so that a newer one may replace an unsent one."""
        return wire.Envelope(
            rules=RULES_VERSION,
            committed=self.ledger.height,
            votes=[*self._certificate, *self.sitting.gossip()],
            proposals=self._docket.proposals(self.ledger, self.sitting.consensus.pledge.attempt),
            orders=self._docket.orders(self.ledger),
        )

    def hear(self, sender: str, envelope: wire.Envelope) -> None:
        most = _MOST_ITEMS * len(self.ledger.electorate.members)
        for order in envelope.orders[:_MOST_ITEMS]:
            self._docket.add_order(order, self.ledger)
        for signed in envelope.votes[:most]:
            if vote := self.sitting.accept(signed):
                self.voice.has_voted_before |= vote.voter == self.name
                self._carry_out(self.sitting.consensus.on_vote(vote))
        for proposal in envelope.proposals[:_MOST_ITEMS]:
            self._consider(proposal)
        if envelope.committed <= self.ledger.height and sender in self.ledger.electorate.voters:
            self.voice.witnesses.add(sender)
            self._orient()
        self.wake()

    def submit(self, order: wire.Order) -> bool:
        if accepted := self._docket.add_order(order, self.ledger):
            self._around.tell(self.envelope())
            self.wake()
        return accepted

    def give_up_on_coordinator(self) -> None:
        self._ring(self.sitting.height, Timer(self.sitting.consensus.pledge.attempt, Step.PROPOSE))

    def catch_up(self, commit: wire.Commit) -> None:
        if self._is_ahead(commit):
            self._adopt(commit, advance(self.rules, self.ledger, commit), live=False)

    def leap(self, landmarks: Iterable[wire.Commit], snapshot: wire.Snapshot) -> None:
        if ahead := list(filter(self._is_ahead, landmarks)):
            ledger = leap(self.rules.notary, self.ledger, ahead, snapshot)
            self._store.adopt(ahead, ledger)
            log.info("Took over a verified snapshot of block %d.", ledger.height)
            self._move_on(Outcome(ledger), ahead[-1].votes, live=False)

    def draft(self, updates: Iterable[wire.Update]) -> wire.Body:
        return self._docket.draft(self.ledger, updates, self.sitting.conviction, int(time.time()))

    def signed_proposal(
        self, attempt: int, block: wire.Block, backed_in: int = -1
    ) -> wire.Proposal:
        proposal = wire.Proposal(
            height=self.sitting.height,
            attempt=attempt,
            backed_in=backed_in,
            value=sha256(block.header),
            proposer=self.name,
            block=block,
        )
        self.rules.notary.sign(proposal, self._key)
        return proposal

    def offer(self, attempt: int, block: wire.Block, backed_in: int = -1) -> None:
        envelope = self.envelope()
        envelope.proposals.insert(0, proposal := self.signed_proposal(attempt, block, backed_in))
        self._around.propose(envelope)
        self._consider(proposal)

    def build(self, body: wire.Body) -> wire.Block:
        return self.rules.build(self.ledger, body, self.name, int(time.time()))

    def _is_ahead(self, commit: wire.Commit) -> bool:
        return wire.Header.FromString(commit.block.header).height > self.ledger.height

    def _next_sitting(self) -> Sitting:
        return Sitting(self.ledger, self.rules.notary, self.voice.after(self.ledger))

    def _orient(self) -> None:
        if self.voice.orient(self.ledger):
            self.sitting = self._next_sitting()
            self._save_pledge()

    def _consider(self, proposal: wire.Proposal) -> None:
        sitting, attempt, value = self.sitting, proposal.attempt, proposal.value
        consensus, key = sitting.consensus, self.ledger.electorate.key(proposal.proposer)
        has_the_turn = proposal.proposer == consensus.proposer(attempt)
        is_current = proposal.height == sitting.height and has_the_turn
        last_attempt = self._certificate[0].attempt if self._certificate else -1
        is_last = proposal.height == self.ledger.height and attempt <= last_attempt
        in_reach = is_last or (is_current and attempt <= consensus.pledge.attempt + 1)
        if not in_reach or len(value) != 32 or not self.rules.notary.is_signed(proposal, key):
            return
        self._docket.add_proposal(proposal)
        if not is_current or attempt in sitting.reviewed or not is_whole(proposal.block, value):
            return
        sitting.reviewed.add(attempt)
        sitting.blocks[value] = wire.Block(header=proposal.block.header, body=proposal.block.body)
        acceptable = proposal.backed_in < 0 and self._review(proposal)
        self._carry_out(consensus.on_proposal(attempt, value, proposal.backed_in, acceptable))
        if sitting is self.sitting and consensus.commit and consensus.commit.value == value:
            self._commit(consensus.commit)

    def _review(self, proposal: wire.Proposal) -> bool:
        verdict = review(self.rules, self.ledger, proposal, time.time())
        if not isinstance(verdict, Objection):
            self.sitting.outcomes[proposal.value] = verdict
            return True
        self.objections.append(
            f"Refused block {proposal.height} of {proposal.proposer}: {verdict.reason}."
        )
        log.warning("%s", self.objections[-1])
        if verdict.convicts:
            self.sitting.conviction = proposal
        return False

    def _carry_out(self, effects: Sequence[Effect]) -> None:
        sitting = self.sitting
        for vote in (effect for effect in effects if isinstance(effect, Vote)):
            sitting.votes[vote] = signed = signed_copy(vote, sitting.height)
            self.rules.notary.sign(signed, self._key)
        if any(isinstance(effect, Vote | Propose) for effect in effects):
            self._save_pledge()
            self._around.tell(self.envelope())
        for effect in effects:
            if sitting is not self.sitting:
                return
            if isinstance(effect, Timer):
                self._around.later(
                    self._patience(effect), partial(self._ring, sitting.height, effect)
                )
            elif isinstance(effect, Propose):
                self._lead(sitting, effect.attempt, effect.again)
            elif isinstance(effect, Commit):
                self._commit(effect)

    def _save_pledge(self) -> None:
        pledge, before = self.sitting.pledge(self.silent_through or 0), self._pledged
        newly_locked = not before or before.locked_value != pledge.locked_value
        if newly_locked and pledge.locked_value in self.sitting.blocks:
            self._store.save_locked_block(self.sitting.blocks[pledge.locked_value])
        self._store.save_pledge(pledge)
        self._pledged = pledge

    def _patience(self, timer: Timer) -> float:
        timeout = self.rules.kit.settings.timeout
        first = 1.5 * timeout + 2 if timer.step == Step.PROPOSE else 0.5 + timeout / 20
        return first * (1 + timer.attempt / 4)

    def _ring(self, height: int, timer: Timer) -> None:
        """By height, since a timer that held its sitting would keep a whole state in memory."""
        if height == self.sitting.height:
            self._carry_out(self.sitting.consensus.on_timer(timer))

    def _lead(self, sitting: Sitting, attempt: int, again: Backed) -> None:
        def is_still_my_turn() -> bool:
            is_proposing = sitting.consensus.pledge[:2] == (attempt, Step.PROPOSE)
            return sitting is self.sitting and is_proposing

        def propose(updates: list[wire.Update]) -> None:
            if not is_still_my_turn():
                return
            body = self.draft(updates)
            if task and len(body.updates) < self.ledger.least_updates:
                self._around.later(1, partial(self._lead, sitting, attempt, again))
            else:
                self.offer(attempt, self.build(body))

        task = self.ledger.task(self.rules.kit.settings)
        if not is_still_my_turn():
            return
        if again.value in sitting.blocks:
            self.offer(attempt, sitting.blocks[again.value], again.attempt)
        elif task:
            self._around.collect(self.ledger, propose)
        else:
            propose([])

    def _commit(self, decided: Commit) -> None:
        """Without the block, the node falls behind, and then fetches it."""
        sitting = self.sitting
        if block := sitting.blocks.get(decided.value):
            commit = wire.Commit(block=block, votes=sitting.certificate(*decided))
            outcome = sitting.outcomes.get(decided.value) or advance(
                self.rules, self.ledger, commit
            )
            self._adopt(commit, outcome, live=True)

    def _adopt(self, commit: wire.Commit, outcome: Outcome, *, live: bool) -> None:
        electorate = outcome.ledger.electorate
        changed = electorate != self.ledger.electorate
        commit.electorate = electorate.model_dump_json().encode() if changed else b""
        self._store.append(commit, outcome.ledger)
        self._move_on(outcome, commit.votes, live=live)

    def _move_on(self, outcome: Outcome, certificate: Sequence[wire.Vote], *, live: bool) -> None:
        self._certificate = certificate[: len(self.ledger.electorate.voters)]
        self.ledger = outcome.ledger
        self.sitting = self._next_sitting()
        self._docket.tidy(self.ledger)
        self._around.committed(outcome, live=live)
        self._around.tell(self.envelope())
        self._around.later(0, self.wake)
