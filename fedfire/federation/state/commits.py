"""Checks that a quorum committed a block, and follows a chain of changing validators."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from google.protobuf.message import DecodeError

from fedfire.core.errors import FedfireError
from fedfire.federation.rotation.consensus.height_state import signed_copy
from fedfire.federation.rotation.consensus.validation import is_whole
from fedfire.federation.rotation.consensus.votes import Step, Vote
from fedfire.federation.state import wire_pb2 as wire
from fedfire.federation.state.chain import FederationState
from fedfire.federation.state.charter import ValidatorSet
from fedfire.federation.state.protocol import OtherProtocolError
from fedfire.federation.state.scores import Scrutiny
from fedfire.federation.state.signing import SigningDomain, sha256
from fedfire.federation.state.state_machine import StateMachine, Transition
from fedfire.rounds.participation import quorum


class BrokenChainError(FedfireError):
    """History that the federation did not commit."""


def advance(
    state_machine: StateMachine, federation: FederationState, commit: wire.Commit
) -> Transition:
    certificate(state_machine.domain, federation.validators, commit)
    header = header_of(commit)
    if header.parent != federation.head or not is_whole(commit.block, sha256(commit.block.header)):
        raise BrokenChainError(f"Block {header.height} does not follow block {federation.height}.")
    if not (transition := state_machine.follow(federation, commit.block, Scrutiny.NONE)):
        raise BrokenChainError(f"Block {header.height} leads to another state than it names.")
    return transition


def sync_state(
    domain: SigningDomain,
    federation: FederationState,
    light_blocks: Iterable[wire.Commit],
    snapshot: wire.Snapshot,
) -> FederationState:
    """The state in a snapshot. The light blocks are each change of validators, and its own."""
    chain = list(verified(domain, federation.validators, federation.height, light_blocks))
    if not chain:
        raise BrokenChainError("No block vouches for the snapshot.")
    header, head = header_of(chain[-1]), sha256(chain[-1].block.header)

    def restore(content: wire.Snapshot) -> FederationState:
        origin = Path("the snapshot")
        return FederationState.restore(federation.charter, header.height, head, content, origin)

    try:
        restored = restore(restore(snapshot).snapshot)  # Without whatever the hash ignores.
    except OtherProtocolError:
        raise
    except (FedfireError, ValueError):
        restored = None
    if not restored or restored.digest != header.state:
        raise BrokenChainError(f"The snapshot is not the state after block {header.height}.")
    return restored


def verified(
    domain: SigningDomain, validators: ValidatorSet, after: int, light_blocks: Iterable[wire.Commit]
) -> Iterator[wire.Commit]:
    """Each light block, with nothing in it but what is signed."""
    for commit in light_blocks:
        votes, header = certificate(domain, validators, commit), header_of(commit)
        if header.height <= after:
            raise BrokenChainError(f"Block {header.height} is out of order.")
        after, changed = header.height, b""
        if header.validators != validators.digest():
            if sha256(changed := commit.validators) != header.validators:
                raise BrokenChainError(f"Block {header.height} lacks its validators.")
            validators = ValidatorSet.model_validate_json(changed)
        block = wire.Block(header=commit.block.header)
        yield wire.Commit(block=block, votes=votes, validators=changed)


def certificate(
    domain: SigningDomain, validators: ValidatorSet, commit: wire.Commit
) -> list[wire.Vote]:
    """The valid precommits, if they are a quorum."""
    value, height = sha256(commit.block.header), header_of(commit).height
    votes = {}
    for sent in commit.votes[: len(validators.voters)]:
        vote = Vote(Step.PRECOMMIT, commit.votes[0].attempt, sent.voter, value)
        copy = signed_copy(vote, height, sent.signature)
        if vote.voter in validators.voters and domain.is_signed(copy, validators.key(vote.voter)):
            votes[vote.voter] = copy
    if len(votes) < (needed := quorum(len(validators.voters))):
        raise BrokenChainError(f"A block has {len(votes)} valid votes, and {needed} are needed.")
    return list(votes.values())


def header_of(commit: wire.Commit) -> wire.Header:
    try:
        return wire.Header.FromString(commit.block.header)
    except DecodeError:
        raise BrokenChainError("A block's header cannot be decoded.") from None


def as_light_block(commit: wire.Commit) -> wire.Commit:
    header = wire.Block(header=commit.block.header)
    return wire.Commit(block=header, votes=commit.votes, validators=commit.validators)
