"""What a node says of itself and of the others."""

from typing import Self

from pydantic import BaseModel

from fedfire.chain.ledger import Ledger
from fedfire.storage import Record


class Standing(BaseModel):
    address: str
    votes: bool
    may_coordinate: bool
    reason: str | None

    @classmethod
    def of(cls, node: str, ledger: Ledger) -> Self:
        eviction, is_eligible = ledger.state.evicted.get(node), ledger.rotation.is_eligible(node)
        absent = None if is_eligible else "has missed rounds lately"
        return cls(
            address=ledger.electorate.members[node].address,
            votes=node in ledger.electorate.voters,
            may_coordinate=is_eligible and not eviction,
            reason=f"evicted in round {eviction.round}: {eviction.reason}" if eviction else absent,
        )


class Status(Record):
    """``ready`` means that it has its features and has found its peers."""

    node: str
    ready: bool
    abstaining: str | None
    committed: int
    state_sha256: str
    round: int
    campaign: int
    training: bool
    coordinator: str
    orders: int
    model: str | None
    standings: dict[str, Standing]
    objections: list[str]


def facts_of(ledger: Ledger) -> dict[str, object]:
    return {
        "committed": ledger.height,
        "state_sha256": ledger.digest.hex(),
        "round": ledger.state.round,
        "campaign": ledger.affairs.campaign,
        "training": ledger.affairs.is_training,
        "orders": ledger.affairs.orders,
        "standings": {node: Standing.of(node, ledger) for node in ledger.electorate.members},
    }
