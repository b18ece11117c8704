"""Checks that a quorum committed a block, and follows a chain of changing voters."""

from collections.abc import Iterable
from pathlib import Path

from fedfire.consensus import wire_pb2 as wire
from fedfire.consensus.charter import ValidatorSet
from fedfire.consensus.scores import Scrutiny
from fedfire.consensus.signing import SigningDomain, sha256
from fedfire.consensus.state import FederationState, snapshot_digest
from fedfire.consensus.state_machine import StateMachine, Transition
from fedfire.consensus.validation import is_whole
from fedfire.consensus.votes import Step
from fedfire.errors import FedfireError
from fedfire.rounds.participation import quorum


class BrokenChainError(FedfireError):
    """History that the federation did not commit."""


def advance(rules: StateMachine, federation: FederationState, commit: wire.Commit) -> Transition:
    header = certified_header(rules.domain, federation.validators, commit)
    if header.parent != federation.head or not is_whole(commit.block, sha256(commit.block.header)):
        raise BrokenChainError(
            f"Block {header.height} does not continue block {federation.height}."
        )
    if not (transition := rules.follow(federation, commit.block, Scrutiny.NONE)):
        raise BrokenChainError(f"Block {header.height} leads to another state than it names.")
    return transition


def sync_state(
    domain: SigningDomain,
    federation: FederationState,
    light_blocks: Iterable[wire.Commit],
    snapshot: wire.Snapshot,
) -> FederationState:
    """The ledger in a snapshot. The landmarks are each change of electorate, and its own block."""
    validators, height, head, state = federation.validators, federation.height, federation.head, b""
    for commit in light_blocks:
        header = certified_header(domain, validators, commit)
        if header.height <= height:
            raise BrokenChainError(f"Block {header.height} is out of order.")
        if header.electorate != validators.digest():
            if sha256(commit.electorate) != header.electorate:
                raise BrokenChainError(f"Block {header.height} lacks its electorate.")
            validators = ValidatorSet.model_validate_json(commit.electorate)
        height, head, state = header.height, sha256(commit.block.header), header.state
    if snapshot_digest(snapshot) != state:
        raise BrokenChainError(f"The snapshot is not the state after block {height}.")
    return FederationState.restore(federation.charter, height, head, snapshot, Path("the snapshot"))


def certified_header(
    domain: SigningDomain, validators: ValidatorSet, commit: wire.Commit
) -> wire.Header:
    value, needed = sha256(commit.block.header), quorum(len(validators.voters))
    voters = {
        vote.voter
        for vote in commit.votes[: len(validators.voters)]
        if (vote.step, vote.attempt, vote.value) == (Step.PRECOMMIT, commit.votes[0].attempt, value)
        and vote.voter in validators.voters
        and domain.is_signed(vote, validators.key(vote.voter))
    }
    if len(voters) < needed:
        raise BrokenChainError(f"A block has {len(voters)} valid votes, and {needed} are needed.")
    return wire.Header.FromString(commit.block.header)


def as_light_block(commit: wire.Commit) -> wire.Commit:
    header = wire.Block(header=commit.block.header)
    return wire.Commit(block=header, votes=commit.votes, electorate=commit.electorate)
