"""Checks that a quorum committed a block, and follows a chain of changing validators."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from google.protobuf.message import DecodeError

from fedfire.core.errors import FedfireError
from fedfire.federation.state import wire_pb2 as wire
from fedfire.federation.state.charter import ValidatorSet
from fedfire.federation.state.federation_state import FederationState
from fedfire.federation.state.protocol import OtherProtocolError
from fedfire.federation.state.scores import Scrutiny
from fedfire.federation.state.signing import SigningDomain, sha256
from fedfire.federation.state.state_machine import StateMachine, Transition
from fedfire.rounds.participation import quorum

PRECOMMIT = 2  # The step of the votes that commit a block.


class BrokenChainError(FedfireError):
    """History that the federation did not commit."""


def advance(
    state_machine: StateMachine, federation: FederationState, commit: wire.Commit
) -> Transition:
    """Verify the next block's votes, and replay it."""
    certificate(state_machine.domain, federation.validators, commit)
    check_link(commit, federation.height, federation.head)
    transition = state_machine.follow(federation, commit.block, Scrutiny.NONE)
    if not transition:
        height = header_of(commit).height
        raise BrokenChainError(f"Block {height} leads to another state than it names.")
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
    header = header_of(chain[-1])
    head = block_hash(chain[-1])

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
        votes = certificate(domain, validators, commit)
        header = header_of(commit)
        if header.height <= after:
            raise BrokenChainError(f"Block {header.height} is out of order.")
        after = header.height

        new_validators = b""
        if header.validators != validators.digest():
            new_validators = commit.validators
            if sha256(new_validators) != header.validators:
                raise BrokenChainError(f"Block {header.height} lacks its validators.")
            validators = ValidatorSet.model_validate_json(new_validators)

        block = wire.Block(header=commit.block.header)
        yield wire.Commit(block=block, votes=votes, validators=new_validators)


def linked(commits: Iterable[wire.Commit], height: int, head: bytes) -> Iterator[wire.Commit]:
    """Each commit, once its block is whole and follows the one before."""
    for commit in commits:
        check_link(commit, height, head)
        height = header_of(commit).height
        head = block_hash(commit)
        yield commit


def check_link(commit: wire.Commit, height: int, head: bytes) -> None:
    header = header_of(commit)
    if header.parent != head or not is_whole(commit.block, block_hash(commit)):
        raise BrokenChainError(f"Block {header.height} does not follow block {height}.")


def certificate(
    domain: SigningDomain, validators: ValidatorSet, commit: wire.Commit
) -> list[wire.Vote]:
    """The valid precommits, if they are a quorum."""
    value = block_hash(commit)
    height = header_of(commit).height
    valid = {}
    for sent in commit.votes[: len(validators.voters)]:
        vote = wire.Vote(
            height=height,
            step=PRECOMMIT,
            attempt=commit.votes[0].attempt,
            voter=sent.voter,
            value=value,
            signature=sent.signature,
        )
        if vote.voter in validators.voters and domain.is_signed(vote, validators.key(vote.voter)):
            valid[vote.voter] = vote

    needed = quorum(len(validators.voters))
    if len(valid) < needed:
        raise BrokenChainError(f"A block has {len(valid)} valid votes, and {needed} are needed.")
    return list(valid.values())


def is_whole(block: wire.Block, value: bytes) -> bool:
    """Whether this is the very block that a hash names. If not, nobody is to blame for it."""
    if sha256(block.header) != value:
        return False
    try:
        wire.Body.FromString(block.body)
        return sha256(block.body) == wire.Header.FromString(block.header).body
    except DecodeError:
        return False


def header_of(commit: wire.Commit) -> wire.Header:
    try:
        return wire.Header.FromString(commit.block.header)
    except DecodeError:
        raise BrokenChainError("A block's header cannot be decoded.") from None


def block_hash(commit: wire.Commit) -> bytes:
    return sha256(commit.block.header)


def as_light_block(commit: wire.Commit) -> wire.Commit:
    without_body = wire.Block(header=commit.block.header)
    return wire.Commit(block=without_body, votes=commit.votes, validators=commit.validators)
