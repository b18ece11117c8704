"""All that a node knows of the block that is being decided."""

from fedfire.federation.rotation.consensus.tendermint import Consensus, HardState, ValidValue
from fedfire.federation.rotation.consensus.votes import HASH_BYTES, Step, Vote
from fedfire.federation.state import wire_pb2 as wire
from fedfire.federation.state.commits import is_whole
from fedfire.federation.state.federation_state import FederationState
from fedfire.federation.state.signing import SigningDomain
from fedfire.federation.state.state_machine import Transition

_MAX_ATTEMPT = 2**20  # Far from where counting on would overflow.
_MAX_VOTES_AHEAD = 8
_MAX_VOTES_IN_A_STEP = 2


class HeightState:
    """The votes, proposals and reviews of the block that is being decided.

    ``me`` is None for a node that must not vote on it. ``disputed`` names the updates that this
    node measured otherwise than a coordinator. A block that ``is_wanted`` commits even if empty.
    ``wants_campaign`` says that some member sees a reason for the campaign that is due.
    """

    def __init__(self, federation: FederationState, domain: SigningDomain, me: str | None) -> None:
        self.federation = federation
        self.height = federation.height + 1
        self._domain = domain
        self._me = me
        self.consensus = Consensus(me, federation.validators.voters, federation.succession)
        self.votes: dict[Vote, wire.Vote] = {}
        self.blocks: dict[bytes, wire.Block] = {}
        self.transitions: dict[bytes, Transition] = {}
        self.reviewed: dict[int, wire.Proposal] = {}  # By attempt.
        self.conviction: wire.Proposal | None = None
        self.disputed: list[str] = []
        self.is_wanted = False
        self.wants_campaign = False
        self.is_closed = False

    def resume(self, hard_state: wire.HardState, locked: wire.Block | None) -> None:
        lock = ValidValue(hard_state.locked_in, hard_state.locked_value)
        promised = HardState(hard_state.attempt, Step(hard_state.step), lock)
        self.consensus = Consensus(
            self._me, self.federation.validators.voters, self.federation.succession, promised
        )
        if locked and is_whole(locked, lock.value):
            self.blocks[lock.value] = locked
        for signed in hard_state.votes:
            vote = plain(signed)
            self.votes[vote] = signed
            self.consensus.tally.add(vote)

    def hard_state(self) -> wire.HardState:
        attempt, step, lock = self.consensus.hard_state
        return wire.HardState(
            height=self.height,
            attempt=attempt,
            step=step,
            locked_in=lock.attempt,
            locked_value=lock.value,
            votes=self.gossip(),
        )

    def gossip(self) -> list[wire.Vote]:
        return [self.votes[vote] for vote in self.consensus.gossip()]

    def accept(self, signed: wire.Vote) -> Vote | None:
        """The vote, if it is new, genuine, and not part of a flood."""
        validators = self.federation.validators
        if signed.height != self.height or signed.step not in (Step.PREVOTE, Step.PRECOMMIT):
            return None
        vote = plain(signed)
        if (
            vote in self.votes
            or vote.voter not in validators.voters
            or len(vote.value) not in (0, HASH_BYTES)
            or vote.attempt > _MAX_ATTEMPT
        ):
            return None
        if self._is_surplus(vote) or not self._domain.is_signed(signed, validators.key(vote.voter)):
            return None
        self.votes[vote] = signed_copy(vote, self.height, signed.signature)
        return vote

    def certificate(self, attempt: int, value: bytes) -> list[wire.Vote]:
        precommits = self.consensus.tally.votes(attempt, Step.PRECOMMIT)
        return [self.votes[vote] for vote in precommits if vote.value == value]

    def _is_surplus(self, vote: Vote) -> bool:
        horizon = self.consensus.hard_state.attempt + 1
        earlier = [other for other in self.votes if other.voter == vote.voter]
        if vote.attempt > horizon:
            ahead = [other for other in earlier if other.attempt > horizon]
            return len(ahead) >= _MAX_VOTES_AHEAD

        in_this_step = [
            other for other in earlier if other.step == vote.step and other.attempt == vote.attempt
        ]
        # A Byzantine node's further vote may be what completed a quorum that others have seen.
        is_shared = any(
            other.value == vote.value and other.voter != vote.voter for other in self.votes
        )
        return len(in_this_step) >= _MAX_VOTES_IN_A_STEP and not is_shared


def plain(vote: wire.Vote) -> Vote:
    return Vote(Step(vote.step), vote.attempt, vote.voter, vote.value)


def signed_copy(vote: Vote, height: int, signature: bytes = b"") -> wire.Vote:
    return wire.Vote(height=height, signature=signature, **vote._asdict())
