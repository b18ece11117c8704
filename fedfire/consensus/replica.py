"""A node's part in deciding blocks. One thread calls it, and it knows nothing of the network."""

import logging
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Protocol

from fedfire.consensus import wire_pb2 as wire
from fedfire.consensus.block_store import BlockStore
from fedfire.consensus.double_sign_guard import DoubleSignGuard
from fedfire.consensus.encoding import encode_validators
from fedfire.consensus.handoff import Handoff
from fedfire.consensus.height_state import HeightState, signed_copy
from fedfire.consensus.mempool import Mempool
from fedfire.consensus.signing import PrivateKey, sha256
from fedfire.consensus.state import FederationState
from fedfire.consensus.state_machine import Transition
from fedfire.consensus.state_sync import advance, sync_state
from fedfire.consensus.tendermint import Commit, Effect, Propose, Timer, ValidValue
from fedfire.consensus.validation import Objection, is_whole, review
from fedfire.consensus.votes import Step, Vote
from fedfire.rounds.step import RoundResult

_MOST_ITEMS = 64  # Of each kind in an envelope, for each member.

log = logging.getLogger(__name__)


class Environment(Protocol):
    """Callbacks come back on the replica's thread."""

    def time(self) -> float: ...

    def tell(self, envelope: wire.Envelope) -> None: ...

    def propose(self, envelope: wire.Envelope) -> None: ...

    def later(self, seconds: float, then: Callable[[], None]) -> None: ...

    def coordinate(
        self, federation: FederationState, then: Callable[[Handoff | None], None]
    ) -> None: ...

    def committed(self, transition: Transition, *, live: bool) -> None: ...


class Replica:
    def __init__(
        self, name: str, key: PrivateKey, store: BlockStore, environment: Environment
    ) -> None:
        self.name, self._key, self.rules = name, key, store.rules
        self._store, self._environment = store, environment
        self._mempool = Mempool(self.rules)
        self._saved = hard_state = store.hard_state()
        self._certificate: Sequence[wire.Vote] = []
        self.objections: deque[str] = deque(maxlen=5)
        self.federation = store.load()
        self.guard = DoubleSignGuard(self.name, hard_state, self.federation)
        self.height_state = self._next_height()
        if hard_state and hard_state.height == self.height_state.height:
            self.height_state.resume(
                self.guard.after(self.federation), hard_state, store.locked_block()
            )

    @property
    def silent_through(self) -> int | None:
        return self.guard.silent_through

    def start(self) -> None:
        if self.height_state.consensus.is_started:
            self._carry_out(self.height_state.consensus.start())
        self._orient()
        self.wake()

    def wake(self) -> None:
        """Begin the next block if there is anything for it to hold."""
        federation, consensus = self.federation, self.height_state.consensus
        if not consensus.is_started and (
            federation.control.is_training
            or self._mempool.orders(federation)
            or self._mempool.equivocation(federation)
            or self.rules.is_due(federation, self._environment.time())
        ):
            self._carry_out(consensus.start())

    def envelope(self) -> wire.Envelope:
        """All that a peer needs from this node, so that a newer one may replace an unsent one."""
        return wire.Envelope(
            rules=self.federation.rules.version,
            committed=self.federation.height,
            votes=[*self._certificate, *self.height_state.gossip()],
            proposals=self._mempool.proposals(
                self.federation, self.height_state.consensus.hard_state.attempt
            ),
            orders=self._mempool.orders(self.federation),
        )

    def hear(self, sender: str, envelope: wire.Envelope) -> None:
        most = _MOST_ITEMS * len(self.federation.validators.members)
        for order in envelope.orders[:_MOST_ITEMS]:
            self._mempool.add_command(order, self.federation)
        for signed in envelope.votes[:most]:
            if vote := self.height_state.accept(signed):
                self.guard.has_voted_before |= vote.voter == self.name
                self._carry_out(self.height_state.consensus.on_vote(vote))
        for proposal in envelope.proposals[:_MOST_ITEMS]:
            self._consider(proposal)
        if (
            envelope.committed <= self.federation.height
            and sender in self.federation.validators.voters
        ):
            self.guard.witnesses.add(sender)
            self._orient()
        self.wake()

    def submit(self, order: wire.Order) -> bool:
        if accepted := self._mempool.add_command(order, self.federation):
            self._environment.tell(self.envelope())
            self.wake()
        return accepted

    def give_up_on_coordinator(self) -> None:
        self._ring(
            self.height_state.height,
            Timer(self.height_state.consensus.hard_state.attempt, Step.PROPOSE),
        )

    def catch_up(self, commit: wire.Commit) -> None:
        if self._is_ahead(commit):
            self._adopt(commit, advance(self.rules, self.federation, commit), live=False)

    def sync_state(self, light_blocks: Iterable[wire.Commit], snapshot: wire.Snapshot) -> None:
        if ahead := list(filter(self._is_ahead, light_blocks)):
            federation = sync_state(self.rules.domain, self.federation, ahead, snapshot)
            self._store.adopt(ahead, federation)
            log.info("Took over a verified snapshot of block %d.", federation.height)
            self._move_on(Transition(federation), ahead[-1].votes, live=False)

    def draft(self, updates: Iterable[wire.Update]) -> wire.Body:
        return self._mempool.draft(
            self.federation, updates, self.height_state.conviction, int(self._environment.time())
        )

    def signed_proposal(
        self, attempt: int, block: wire.Block, backed_in: int = -1
    ) -> wire.Proposal:
        proposal = wire.Proposal(
            height=self.height_state.height,
            attempt=attempt,
            backed_in=backed_in,
            value=sha256(block.header),
            proposer=self.name,
            block=block,
        )
        self.rules.domain.sign(proposal, self._key)
        return proposal

    def offer(self, attempt: int, block: wire.Block, backed_in: int = -1) -> None:
        envelope = self.envelope()
        envelope.proposals.insert(0, proposal := self.signed_proposal(attempt, block, backed_in))
        self._environment.propose(envelope)
        self._consider(proposal)

    def build(self, body: wire.Body, result: RoundResult | None) -> wire.Block:
        block, transition = self.rules.build(
            self.federation, body, result, self.name, int(self._environment.time())
        )
        self.height_state.transitions[sha256(block.header)] = transition
        return block

    def _is_ahead(self, commit: wire.Commit) -> bool:
        return wire.Header.FromString(commit.block.header).height > self.federation.height

    def _next_height(self) -> HeightState:
        return HeightState(self.federation, self.rules.domain, self.guard.after(self.federation))

    def _orient(self) -> None:
        if self.guard.orient(self.federation):
            self.height_state = self._next_height()
            self._save_hard_state()

    def _consider(self, proposal: wire.Proposal) -> None:
        height_state, attempt, value = self.height_state, proposal.attempt, proposal.value
        consensus, key = height_state.consensus, self.federation.validators.key(proposal.proposer)
        has_the_turn = proposal.proposer == consensus.proposer(attempt)
        is_current = proposal.height == height_state.height and has_the_turn
        last_attempt = self._certificate[0].attempt if self._certificate else -1
        is_last = proposal.height == self.federation.height and attempt <= last_attempt
        in_reach = is_last or (is_current and attempt <= consensus.hard_state.attempt + 1)
        if not in_reach or len(value) != 32 or not self.rules.domain.is_signed(proposal, key):
            return
        self._mempool.add_proposal(proposal)
        if (
            not is_current
            or attempt in height_state.reviewed
            or not is_whole(proposal.block, value)
        ):
            return
        height_state.reviewed.add(attempt)
        height_state.blocks[value] = wire.Block(
            header=proposal.block.header, body=proposal.block.body
        )
        acceptable = proposal.backed_in < 0 and self._review(proposal)
        self._carry_out(consensus.on_proposal(attempt, value, proposal.backed_in, acceptable))
        if (
            height_state is self.height_state
            and consensus.commit
            and consensus.commit.value == value
        ):
            self._commit(consensus.commit)

    def _review(self, proposal: wire.Proposal) -> bool:
        if proposal.value in self.height_state.transitions:
            return True
        verdict = review(self.rules, self.federation, proposal, self._environment.time())
        if not isinstance(verdict, Objection):
            self.height_state.transitions[proposal.value] = verdict
            return True
        self.objections.append(
            f"Refused block {proposal.height} of {proposal.proposer}: {verdict.reason}."
        )
        log.warning("%s", self.objections[-1])
        if verdict.convicts:
            self.height_state.conviction = proposal
        return False

    def _carry_out(self, effects: Sequence[Effect]) -> None:
        height_state = self.height_state
        for vote in (effect for effect in effects if isinstance(effect, Vote)):
            height_state.votes[vote] = signed = signed_copy(vote, height_state.height)
            self.rules.domain.sign(signed, self._key)
        if any(isinstance(effect, Vote | Propose) for effect in effects):
            self._save_hard_state()
            self._environment.tell(self.envelope())
        for effect in effects:
            if height_state is not self.height_state:
                return
            if isinstance(effect, Timer):
                self._environment.later(
                    self._patience(effect), partial(self._ring, height_state.height, effect)
                )
            elif isinstance(effect, Propose):
                self._lead(height_state, effect.attempt, effect.again)
            elif isinstance(effect, Commit):
                self._commit(effect)

    def _save_hard_state(self) -> None:
        hard_state, before = self.height_state.hard_state(self.silent_through or 0), self._saved
        newly_locked = not before or before.locked_value != hard_state.locked_value
        if newly_locked and hard_state.locked_value in self.height_state.blocks:
            self._store.save_locked_block(self.height_state.blocks[hard_state.locked_value])
        self._store.save_hard_state(hard_state)
        self._saved = hard_state

    def _patience(self, timer: Timer) -> float:
        timeout = self.federation.settings.timeout
        first = 1.5 * timeout + 2 if timer.step == Step.PROPOSE else 0.5 + timeout / 20
        return first * (1 + timer.attempt / 4)

    def _ring(self, height: int, timer: Timer) -> None:
        """By height, since a timer that held its sitting would keep a whole state in memory."""
        if height == self.height_state.height:
            self._carry_out(self.height_state.consensus.on_timer(timer))

    def _lead(self, height_state: HeightState, attempt: int, again: ValidValue) -> None:
        def is_still_my_turn() -> bool:
            is_proposing = height_state.consensus.hard_state[:2] == (attempt, Step.PROPOSE)
            return height_state is self.height_state and is_proposing

        def propose(handoff: Handoff | None) -> None:
            if not is_still_my_turn():
                return
            if handoff:
                self.offer(attempt, self.build(self.draft(handoff.updates), handoff.result))
            else:
                self._environment.later(1, partial(self._lead, height_state, attempt, again))

        if not is_still_my_turn():
            return
        if again.value in height_state.blocks:
            self.offer(attempt, height_state.blocks[again.value], again.attempt)
        elif self.federation.control.is_training:
            self._environment.coordinate(self.federation, propose)
        else:
            self.offer(attempt, self.build(self.draft([]), None))

    def _commit(self, decided: Commit) -> None:
        """Without the block, the node falls behind, and then fetches it."""
        height_state = self.height_state
        if block := height_state.blocks.get(decided.value):
            commit = wire.Commit(block=block, votes=height_state.certificate(*decided))
            transition = height_state.transitions.get(decided.value) or advance(
                self.rules, self.federation, commit
            )
            self._adopt(commit, transition, live=True)

    def _adopt(self, commit: wire.Commit, transition: Transition, *, live: bool) -> None:
        validators = transition.federation.validators
        changed = validators != self.federation.validators
        commit.electorate = encode_validators(validators) if changed else b""
        self._store.append(commit, transition.federation)
        self._move_on(transition, commit.votes, live=live)

    def _move_on(
        self, transition: Transition, certificate: Sequence[wire.Vote], *, live: bool
    ) -> None:
        self._certificate = certificate[: len(self.federation.validators.voters)]
        self.federation = transition.federation
        self.height_state = self._next_height()
        self._mempool.tidy(self.federation)
        self._environment.committed(transition, live=live)
        self._environment.tell(self.envelope())
        self._environment.later(0, self.wake)
