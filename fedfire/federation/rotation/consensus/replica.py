"""A node's part in deciding blocks. One thread calls it, and it knows nothing of the network."""

import logging
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from functools import partial

from fedfire.core.errors import FedfireError
from fedfire.federation.rotation.consensus.double_sign_guard import DoubleSignGuard
from fedfire.federation.rotation.consensus.height_state import HeightState, signed_copy
from fedfire.federation.rotation.consensus.mempool import Mempool, plain_proposal
from fedfire.federation.rotation.consensus.proposer import Environment, Turn
from fedfire.federation.rotation.consensus.tendermint import Commit, Effect, Propose, Timer
from fedfire.federation.rotation.consensus.validation import Objection, review
from fedfire.federation.rotation.consensus.votes import HASH_BYTES, Step, Vote
from fedfire.federation.state import wire_pb2 as wire
from fedfire.federation.state.block_store import BlockStore
from fedfire.federation.state.charter import Checkpoint, Configuration, ValidatorSet
from fedfire.federation.state.commits import (
    BrokenChainError,
    advance,
    certificate,
    header_of,
    is_whole,
    sync_state,
    verified,
)
from fedfire.federation.state.encoding import encode_validators
from fedfire.federation.state.protocol import PROTOCOL
from fedfire.federation.state.signing import PrivateKey, key_text, sha256
from fedfire.federation.state.state_machine import READY, MissingFilesError, Transition

_MAX_ITEMS = 64  # Of each kind in an envelope, for each member.

log = logging.getLogger(__name__)


class Replica:
    """One node's copy of the chain, and its votes and proposals for the next block.

    ``committed`` is told of each new state, and whether this node saw it being decided.
    ``obstacle`` says why it cannot follow a block that the others have committed. A founder that
    was invited signs with the charter's ``founding_key`` until a block has put its own in place.
    """

    def __init__(
        self,
        name: str,
        key: PrivateKey,
        store: BlockStore,
        environment: Environment,
        committed: Callable[[Transition, bool], None],
        checkpoint: Checkpoint | None = None,
        founding_key: PrivateKey | None = None,
    ) -> None:
        self.name = name
        self.state_machine = store.state_machine
        self._site_key = key
        self._keys = {key_text(each.public_key()): each for each in (key, founding_key) if each}
        self._store = store
        self._environment = environment
        self._committed = committed
        self._mempool = Mempool(self.state_machine)
        self._certificate: list[wire.Vote] = []
        self.objections: deque[str] = deque(maxlen=5)
        self.obstacle: FedfireError | None = None

        self.federation = store.load()
        self._saved = store.hard_state()
        self._trusted = checkpoint
        self.checkpoint = store.checkpoint(self.federation.height)
        self.guard = DoubleSignGuard(name, set(self._keys), self._saved, self.federation)
        self.height_state = self._next_height()
        if self._saved and self._saved.height == self.height_state.height:
            self.height_state.resume(self._saved, store.locked_block())

    @property
    def checkpoint_ahead(self) -> Checkpoint | None:
        trusted = self._trusted
        return trusted if trusted and trusted.height > self.federation.height else None

    @property
    def validators(self) -> ValidatorSet:
        """The newest that this node knows of."""
        return (self.checkpoint_ahead or self.federation).validators

    @property
    def needed_configurations(self) -> list[Configuration]:
        """Those whose files this node must have to go on."""
        obstacle = self.obstacle
        blocked = [obstacle.configuration] if isinstance(obstacle, MissingFilesError) else []
        return [self.federation.configuration, *blocked, *self._mempool.upgrades]

    @property
    def has_work(self) -> bool:
        """Whether there is anything for the next block to hold."""
        federation = self.federation
        height = self.height_state
        return (
            federation.control.is_training
            or height.is_wanted
            or self._mempool.has_requests(federation)
            or bool(self._mempool.equivocation(federation))
            or (height.wants_campaign and federation.is_due(self._environment.time()))
        )

    def why_silent(self) -> str | None:
        if self.obstacle:
            return f"it cannot follow the next block ({str(self.obstacle).rstrip('.')})"
        ahead = self.checkpoint_ahead
        if ahead:
            return f"it has yet to catch up with its checkpoint, block {ahead.height}"
        return self.guard.why_silent(self.federation)

    def start(self) -> None:
        if self.height_state.consensus.is_started:
            self._carry_out(self.height_state.consensus.start())
        self._orient()
        self.wake()

    def wake(self) -> None:
        """Begin the next block if there is anything for it to hold."""
        federation = self.federation
        height = self.height_state
        if self.name in federation.control.learners and not self.guard.has_forgotten(federation):
            self._announce()
        if not height.consensus.is_started and self.has_work:
            self._carry_out(height.consensus.start())

    def want_campaign(self) -> None:
        """No member could check another's reason for it, so only the schedule can refuse."""
        if self.federation.is_due(self._environment.time()):
            self.height_state.wants_campaign = True

    def envelope(self) -> wire.Envelope:
        """All that a peer needs from this node, so that a newer one may replace an unsent one."""
        federation = self.federation
        attempt = self.height_state.consensus.hard_state.attempt
        return wire.Envelope(
            protocol=PROTOCOL,
            committed=federation.height,
            votes=[*self._certificate, *self.height_state.gossip()],
            proposals=self._mempool.proposals(federation, attempt),
            commands=self._mempool.commands(federation),
            ready=self._mempool.announcements,
            silent_through=self.guard.silent_through or 0,
            wants_campaign=self.height_state.wants_campaign,
        )

    def hear(self, sender: str, envelope: wire.Envelope) -> None:
        if self.checkpoint_ahead:
            return
        if envelope.wants_campaign and envelope.committed == self.federation.height:
            self.want_campaign()
        for command in envelope.commands[:_MAX_ITEMS]:
            self._mempool.add_command(command, self.federation)
        for call in envelope.ready[:_MAX_ITEMS]:
            self._mempool.add_announcement(call, self.federation)
        for signed in envelope.votes[: _MAX_ITEMS * len(self.validators.members)]:
            vote = self.height_state.accept(signed)
            if vote:
                self.guard.has_voted_before |= vote.voter == self.name
                self._carry_out(self.height_state.consensus.on_vote(vote))
        for proposal in envelope.proposals[:_MAX_ITEMS]:
            if proposal.HasField("block") or not self._mempool.knows(proposal):
                self._consider(proposal)
        # An envelope with a block is sent again if need be, and so may be stale.
        if envelope.committed <= self.federation.height and not has_block(envelope):
            self.guard.witnesses.add(sender)
            self._orient()
        self.wake()

    def submit(self, command: wire.SignedCommand) -> bool:
        accepted = self._mempool.add_command(command, self.federation)
        if accepted:
            self._environment.tell(self.envelope())
            self.wake()
        return accepted

    def give_up_on_coordinator(self) -> None:
        height = self.height_state
        self._on_timeout(height.height, Timer(height.consensus.hard_state.attempt, Step.PROPOSE))

    def catch_up(self, commit: wire.Commit) -> None:
        if header_of(commit).height > self.federation.height:
            block = wire.Block(header=commit.block.header, body=commit.block.body)
            votes = certificate(self.state_machine.domain, self.federation.validators, commit)
            plain = wire.Commit(block=block, votes=votes)
            self._adopt(plain, self._advance(plain), live=False)

    def sync_state(self, light_blocks: Iterable[wire.Commit], snapshot: wire.Snapshot) -> None:
        before = self.federation
        domain = self.state_machine.domain
        later = [commit for commit in light_blocks if header_of(commit).height > before.height]
        ahead = list(verified(domain, before.validators, before.height, later))
        if ahead:
            federation = sync_state(domain, before, ahead, snapshot)
            self._store.adopt(ahead, federation)
            log.info("Took over a verified snapshot of block %d.", federation.height)
            self._move_on(Transition(federation), ahead[-1].votes, live=False)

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
        self.state_machine.domain.sign(proposal, self._key)
        return proposal

    def offer(self, attempt: int, block: wire.Block, backed_in: int = -1) -> None:
        envelope = self.envelope()
        proposal = self.signed_proposal(attempt, block, backed_in)
        envelope.proposals.insert(0, proposal)
        self._environment.propose(envelope)
        self._consider(proposal)

    @property
    def _key(self) -> PrivateKey:
        return self._keys.get(self.federation.validators.key(self.name) or "", self._site_key)

    def _next_height(self) -> HeightState:
        voter = None if self.checkpoint_ahead else self.guard.voter(self.federation)
        return HeightState(self.federation, self.state_machine.domain, voter)

    def _orient(self) -> None:
        reached = max(self.height_state.consensus.tally.reached.values(), default=0)
        if not self.checkpoint_ahead and self.guard.orient(self.federation, reached):
            watched = self.height_state
            watched.is_closed = True
            self.height_state = self._next_height()
            self._save_hard_state()
            # Votes come again with each heartbeat, but a block is sent only once.
            for proposal in watched.reviewed.values():
                self._consider(proposal)

    def _announce(self) -> None:
        if all(call.caller != self.name for call in self._mempool.announcements):
            serial = self.federation.control.learners[self.name]
            call = wire.Call(caller=self.name, topic=READY, content=b"%d" % serial)
            self.state_machine.domain.sign(call, self._key)
            if not self.state_machine.files.missing(self.federation.configuration):
                self._mempool.add_announcement(call, self.federation)

    def _consider(self, proposal: wire.Proposal) -> None:
        height = self.height_state
        consensus = height.consensus
        attempt = proposal.attempt
        value = proposal.value

        has_the_turn = proposal.proposer == consensus.proposer(attempt)
        is_current = proposal.height == height.height and has_the_turn
        last_attempt = self._certificate[0].attempt if self._certificate else -1
        is_last = proposal.height == self.federation.height and attempt <= last_attempt
        in_reach = is_last or (is_current and attempt <= consensus.hard_state.attempt + 1)
        if not in_reach or len(value) != HASH_BYTES:
            return
        key = self.federation.validators.key(proposal.proposer)
        if not self.state_machine.domain.is_signed(proposal, key):
            return

        self._mempool.add_proposal(proposal)
        if not is_current or attempt in height.reviewed or not is_whole(proposal.block, value):
            return

        proposal = plain_proposal(proposal)
        height.reviewed[attempt] = proposal
        height.blocks[value] = proposal.block
        acceptable = proposal.backed_in < 0 and self._review(proposal)
        self._carry_out(consensus.on_proposal(attempt, value, proposal.backed_in, acceptable))
        if not height.is_closed and consensus.commit and consensus.commit.value == value:
            self._commit(consensus.commit)

    def _review(self, proposal: wire.Proposal) -> bool:
        height = self.height_state
        if proposal.value in height.transitions and proposal.proposer == self.name:
            return True
        verdict = review(self.state_machine, self.federation, proposal, self._environment.time())
        if not isinstance(verdict, Objection):
            height.transitions[proposal.value] = verdict
            reason = self._why_withholding(proposal)
            if not reason:
                return True
            verdict = Objection(reason)

        refusal = f"Refused block {proposal.height} of {proposal.proposer}: {verdict.reason}."
        self.objections.append(refusal)
        log.warning("%s", refusal)
        if verdict.convicts:
            height.conviction = proposal
        if verdict.disputed:
            height.disputed.append(verdict.disputed)
        return False

    def _why_withholding(self, proposal: wire.Proposal) -> str | None:
        """What a valid block keeps waiting. After everyone's first turn, any block will do."""
        federation = self.federation
        body = wire.Body.FromString(proposal.block.body)
        if proposal.attempt >= len(federation.succession):
            return None
        if self._mempool.is_overdue(body):
            return "it leaves out a command that has waited for a block"
        is_empty = not (
            body.commands or body.ready or self.state_machine.has_round(federation, body)
        )
        if is_empty and federation.control.is_training and not self.height_state.is_wanted:
            return "it has no round although a campaign is on"
        return None

    def _carry_out(self, effects: Sequence[Effect]) -> None:
        height = self.height_state
        for vote in (effect for effect in effects if isinstance(effect, Vote)):
            signed = signed_copy(vote, height.height)
            self.state_machine.domain.sign(signed, self._key)
            height.votes[vote] = signed
        if any(isinstance(effect, Vote | Propose) for effect in effects):
            self._save_hard_state()
            self._environment.tell(self.envelope())
        for effect in effects:
            if height.is_closed:
                return
            if isinstance(effect, Timer):
                timeout = partial(self._on_timeout, height.height, effect)
                self._environment.later(self._timeout_seconds(effect), timeout)
            elif isinstance(effect, Propose):
                self._lead(effect)
            elif isinstance(effect, Commit):
                self._commit(effect)

    def _lead(self, propose: Propose) -> None:
        height = self.height_state
        attempt = propose.attempt
        if not height.consensus.awaits_proposal(attempt):
            return
        if not self.guard.may_propose(self.federation, attempt):
            timeout = partial(self._on_timeout, height.height, Timer(attempt, Step.PROPOSE))
            self._environment.later(0, timeout)
            return
        offer = partial(self.offer, attempt)
        turn = Turn(
            self.name, attempt, height, self.state_machine, self._mempool, self._environment, offer
        )
        turn.lead(propose.again)

    def _save_hard_state(self) -> None:
        blocks = self.height_state.blocks
        saving = self.height_state.hard_state()
        saving.silent_through = self.guard.silent_through or 0
        saving.first_safe_attempt = self.guard.first_safe_attempt
        is_new_lock = not self._saved or self._saved.locked_value != saving.locked_value
        if is_new_lock and saving.locked_value in blocks:
            self._store.save_locked_block(blocks[saving.locked_value])
        self._store.save_hard_state(saving)
        self._saved = saving

    def _timeout_seconds(self, timer: Timer) -> float:
        timeout = self.federation.settings.timeout
        first = 1.5 * timeout + 2 if timer.step == Step.PROPOSE else 0.5 + timeout / 20
        return first * (1 + timer.attempt / 4)

    def _on_timeout(self, height: int, timer: Timer) -> None:
        """By height, since a timer that held its height's state would keep a model in memory."""
        if height == self.height_state.height:
            self._carry_out(self.height_state.consensus.on_timer(timer))

    def _commit(self, decided: Commit) -> None:
        """Without the block or its files, the node falls behind, and then fetches them."""
        height = self.height_state
        block = height.blocks.get(decided.value)
        if not block:
            return
        commit = wire.Commit(block=block, votes=height.certificate(decided.attempt, decided.value))
        try:
            transition = height.transitions.get(decided.value) or self._advance(commit)
        except FedfireError:
            return
        self._adopt(commit, transition, live=True)

    def _advance(self, commit: wire.Commit) -> Transition:
        try:
            return advance(self.state_machine, self.federation, commit)
        except FedfireError as error:
            if not isinstance(error, BrokenChainError):
                self.obstacle = error
            raise

    def _adopt(self, commit: wire.Commit, transition: Transition, *, live: bool) -> None:
        before = self.federation
        after = transition.federation
        if after.validators != before.validators:
            commit.validators = encode_validators(after.validators)
        self._store.append(
            commit, after, is_upgrade=after.control.upgrade != before.control.upgrade
        )
        self._move_on(transition, commit.votes, live=live)

    def _move_on(self, transition: Transition, votes: Iterable[wire.Vote], *, live: bool) -> None:
        before = self.federation
        self.federation = transition.federation
        if (
            self.federation.validators != before.validators
            or self.federation.height > before.height + 1
        ):
            self.checkpoint = self._store.checkpoint(self.federation.height)
        self._certificate = list(votes)
        self.obstacle = None
        self.height_state.is_closed = True
        self.height_state = self._next_height()
        self._mempool.tidy(self.federation)
        self._committed(transition, live)
        self._environment.tell(self.envelope())
        self._environment.later(0, self.wake)


def has_block(envelope: wire.Envelope) -> bool:
    return any(proposal.block.header for proposal in envelope.proposals[:1])
