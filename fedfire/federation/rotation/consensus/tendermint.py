"""Agreement on one block, by Tendermint. Events go in, and effects come out.

The paper's "rounds" are attempts here, since a round is the federation's. One thing is added: a
quorum's prevotes vouch for a block, so a node whose arithmetic disagrees follows the others.

Reference: Buchman, Kwon and Milosevic, "The Latest Gossip on BFT Consensus", 2018, algorithm 1.
"""

from collections.abc import Collection, Sequence
from typing import NamedTuple, TypeAlias

from fedfire.federation.rotation.consensus.votes import NOTHING, Step, Tally, Vote
from fedfire.rounds.participation import quorum


class ValidValue(NamedTuple):
    """A value, and the attempt in which a quorum prevoted for it."""

    attempt: int = -1
    value: bytes = NOTHING


class HardState(NamedTuple):
    """What a node has promised. It must be on disk before any effect, for a safe restart."""

    attempt: int = -1
    step: Step = Step.PROPOSE
    lock: ValidValue = ValidValue()


class Propose(NamedTuple):
    """The effect of proposing: ``again`` if that has a value, or else a new block."""

    attempt: int
    again: ValidValue


class Timer(NamedTuple):
    """The effect of setting a timer. It goes to ``on_timer``, the later the higher the attempt."""

    attempt: int
    step: Step


class Commit(NamedTuple):
    """The effect of deciding: a quorum has precommitted this value."""

    attempt: int
    value: bytes


class _Offer(NamedTuple):
    """A proposal that has arrived, and whether this node's own check accepts it."""

    value: bytes
    backed_in: int
    acceptable: bool


Effect: TypeAlias = Vote | Propose | Timer | Commit


class Consensus:
    """Tendermint's state machine for one height.

    The caller checks signatures and senders, and sends ``gossip`` until there is a commit.
    """

    def __init__(
        self,
        me: str | None,
        voters: Collection[str],
        succession: Sequence[str],
        hard_state: HardState | None = None,
    ) -> None:
        """With ``me`` as None, it only watches."""
        self._me = me
        self._voters = voters
        self._succession = succession
        self.hard_state = hard_state or HardState()
        self.tally = Tally(quorum(len(voters)))
        self._valid = self.hard_state.lock
        self._offers: dict[int, _Offer] = {}
        self._timers: set[Timer] = set()
        self._effects: list[Effect] = []
        self.commit: Commit | None = None

    @property
    def is_started(self) -> bool:
        return self.hard_state.attempt >= 0

    def proposer(self, attempt: int) -> str:
        return self._succession[attempt % len(self._succession)]

    def awaits_proposal(self, attempt: int) -> bool:
        return self.hard_state.attempt == attempt and self.hard_state.step == Step.PROPOSE

    def gossip(self) -> list[Vote]:
        """The votes that a peer may need to get where this node is."""
        now = self.hard_state.attempt
        attempts = sorted({now - 1, now, self._valid.attempt, self.hard_state.lock.attempt})
        return [
            vote
            for attempt in attempts
            for step in Step
            for vote in self.tally.votes(attempt, step)
        ]

    def start(self) -> list[Effect]:
        """After a restart, it does not propose again in the attempt that it was in."""
        if self.is_started:
            self._set_timer(Step.PROPOSE)
        else:
            self._enter(0)
        return self._settle()

    def on_proposal(
        self, attempt: int, value: bytes, backed_in: int, acceptable: bool
    ) -> list[Effect]:
        self._offers.setdefault(attempt, _Offer(value, backed_in, acceptable))
        return self._settle()

    def on_vote(self, vote: Vote) -> list[Effect]:
        if vote.voter in self._voters:
            self._count(vote)
        return self._settle()

    def on_timer(self, timer: Timer) -> list[Effect]:
        if timer.attempt == self.hard_state.attempt and not self.commit:
            if timer.step == Step.PRECOMMIT:
                self._enter(timer.attempt + 1)
            elif timer.step == self.hard_state.step:
                self._cast(NOTHING)
        return self._settle()

    def _settle(self) -> list[Effect]:
        while not self.commit and (self._catch_up() or self._advance()):
            pass
        effects = self._effects
        self._effects = []
        return effects

    def _catch_up(self) -> bool:
        """Go to an attempt that an honest node must have reached."""
        reached = sorted(self.tally.reached.values(), reverse=True)
        faulty = len(self._voters) - quorum(len(self._voters))
        is_behind = len(reached) > faulty and reached[faulty] > self.hard_state.attempt
        if is_behind:
            self._enter(reached[faulty])
        return is_behind

    def _advance(self) -> bool:
        """Take the next step that the votes allow, if there is one."""
        attempt, step, _ = self.hard_state
        offer = self._offers.get(attempt)
        backed = self.tally.winner(attempt, Step.PREVOTE)

        if step == Step.PROPOSE and offer:
            choice = self._prevote(offer)
            if choice is not None:
                self._cast(choice)
                return True

        is_news = step > Step.PROPOSE and self._valid.attempt < attempt
        if is_news and offer and offer.value == backed:
            self._valid = ValidValue(attempt, offer.value)
            if step == Step.PREVOTE:
                self.hard_state = self.hard_state._replace(lock=self._valid)
                self._cast(offer.value)
            return True

        if step == Step.PREVOTE and backed == NOTHING:
            self._cast(NOTHING)
            return True

        if step == Step.PREVOTE and self.tally.has_turnout(attempt, Step.PREVOTE):
            self._set_timer(Step.PREVOTE)
        if self.tally.has_turnout(attempt, Step.PRECOMMIT):
            self._set_timer(Step.PRECOMMIT)
        return False

    def _prevote(self, offer: _Offer) -> bytes | None:
        """None while the prevotes that a repeated proposal cites are still missing."""
        attempt, _, lock = self.hard_state
        is_repeated = offer.backed_in >= 0
        if is_repeated:
            cited = self.tally.winner(offer.backed_in, Step.PREVOTE)
            if offer.backed_in >= attempt or cited != offer.value:
                return None
        is_free = lock.attempt <= offer.backed_in or lock.value == offer.value
        return offer.value if is_free and (offer.acceptable or is_repeated) else NOTHING

    def _enter(self, attempt: int) -> None:
        self.hard_state = HardState(attempt, Step.PROPOSE, self.hard_state.lock)
        if self.proposer(attempt) == self._me:
            self._effects.append(Propose(attempt, self._valid))
        self._set_timer(Step.PROPOSE)

    def _cast(self, value: bytes) -> None:
        self.hard_state = self.hard_state._replace(step=Step(self.hard_state.step + 1))
        if self._me and self._me in self._voters:
            vote = Vote(self.hard_state.step, self.hard_state.attempt, self._me, value)
            self._effects.append(vote)
            self._count(vote)

    def _count(self, vote: Vote) -> None:
        self.tally.add(vote)
        value = self.tally.winner(vote.attempt, Step.PRECOMMIT)
        if value and not self.commit:
            self.commit = Commit(vote.attempt, value)
            self._effects.append(self.commit)

    def _set_timer(self, step: Step) -> None:
        timer = Timer(self.hard_state.attempt, step)
        if timer not in self._timers:
            self._timers.add(timer)
            self._effects.append(timer)
