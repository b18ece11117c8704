"""Checks that a quorum committed a block, and follows a chain of changing voters."""

from collections.abc import Iterable
from pathlib import Path

from fedfire.consensus import wire_pb2 as wire
from fedfire.consensus.charter import Electorate
from fedfire.consensus.scores import Scrutiny
from fedfire.consensus.signing import Notary, sha256
from fedfire.consensus.state import Ledger, snapshot_digest
from fedfire.consensus.state_machine import Outcome, Rulebook
from fedfire.consensus.validation import is_whole
from fedfire.consensus.votes import Step, quorum
from fedfire.errors import FedfireError


class BrokenChainError(FedfireError):
    """History that the federation did not commit."""


def advance(rules: Rulebook, ledger: Ledger, commit: wire.Commit) -> Outcome:
    header = certified_header(rules.notary, ledger.electorate, commit)
    if header.parent != ledger.head or not is_whole(commit.block, sha256(commit.block.header)):
        raise BrokenChainError(f"Block {header.height} does not continue block {ledger.height}.")
    if not (outcome := rules.follow(ledger, commit.block, Scrutiny.NONE)):
        raise BrokenChainError(f"Block {header.height} leads to another state than it names.")
    return outcome


def leap(
    notary: Notary, ledger: Ledger, landmarks: Iterable[wire.Commit], snapshot: wire.Snapshot
) -> Ledger:
    """The ledger in a snapshot. The landmarks are each change of electorate, and its own block."""
    electorate, height, head, state = ledger.electorate, ledger.height, ledger.head, b""
    for commit in landmarks:
        header = certified_header(notary, electorate, commit)
        if header.height <= height:
            raise BrokenChainError(f"Block {header.height} is out of order.")
        if header.electorate != electorate.digest():
            if sha256(commit.electorate) != header.electorate:
                raise BrokenChainError(f"Block {header.height} lacks its electorate.")
            electorate = Electorate.model_validate_json(commit.electorate)
        height, head, state = header.height, sha256(commit.block.header), header.state
    if snapshot_digest(snapshot) != state:
        raise BrokenChainError(f"The snapshot is not the state after block {height}.")
    return Ledger.restore(height, head, snapshot, Path("the snapshot"))


def certified_header(notary: Notary, electorate: Electorate, commit: wire.Commit) -> wire.Header:
    value, needed = sha256(commit.block.header), quorum(len(electorate.voters))
    voters = {
        vote.voter
        for vote in commit.votes[: len(electorate.voters)]
        if (vote.step, vote.attempt, vote.value) == (Step.PRECOMMIT, commit.votes[0].attempt, value)
        and vote.voter in electorate.voters
        and notary.is_signed(vote, electorate.key(vote.voter))
    }
    if len(voters) < needed:
        raise BrokenChainError(f"A block has {len(voters)} valid votes, and {needed} are needed.")
    return wire.Header.FromString(commit.block.header)


def as_landmark(commit: wire.Commit) -> wire.Commit:
    header = wire.Block(header=commit.block.header)
    return wire.Commit(block=header, votes=commit.votes, electorate=commit.electorate)
