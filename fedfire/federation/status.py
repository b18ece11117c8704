"""What a node says of itself and of the others."""

import time
from functools import cache
from importlib.metadata import version
from typing import Self

from pydantic import BaseModel, Field

from fedfire import __version__
from fedfire.consensus.node import Node
from fedfire.consensus.state import FederationState
from fedfire.federation.bundle import Bundle
from fedfire.storage import Record


class Standing(BaseModel):
    address: str
    votes: bool = True
    may_coordinate: bool = True
    reason: str | None = None

    @classmethod
    def of(cls, node: str, federation: FederationState) -> Self:
        eviction, is_eligible = (
            federation.state.evicted.get(node),
            federation.rotation.is_eligible(node),
        )
        absent = None if is_eligible else "has missed rounds lately"
        return cls(
            address=federation.validators.members[node].address,
            votes=node in federation.validators.voters,
            may_coordinate=is_eligible and not eviction,
            reason=f"evicted in round {eviction.round}: {eviction.reason}" if eviction else absent,
        )


class Presence(Record):
    """``ready`` means that it has its features and has found its peers."""

    ready: bool
    campaign: int = 0
    model: str | None = None
    clock: float | None = Field(None, allow_inf_nan=False)
    versions: str | None = None
    backbone: str | None = None

    @staticmethod
    def of(bundle: Bundle, campaign: int, *, ready: bool) -> "Presence":
        folder = bundle.campaign_folder(campaign)
        return Presence(
            ready=ready,
            campaign=campaign,
            model=str(folder.path) if folder.is_finished else None,
            clock=time.time(),
            versions=own_versions(),
            backbone=bundle.rules.task.fingerprint,
        )


class Status(Presence):
    """Only a fixed server has a ``failure``."""

    node: str
    abstaining: str | None = None
    committed: int = 0
    state_sha256: str = ""
    round: int = 0
    training: bool = False
    coordinator: str = ""
    orders: int = 0
    standings: dict[str, Standing]
    objections: list[str] = []
    failure: str | None = None


@cache
def own_versions() -> str:
    return f"fedfire {__version__}, Flower {version('flwr')}"


def peer_status(node: Node, presence: Presence) -> Status:
    replica, consensus = node.replica, node.replica.height_state.consensus
    own = {
        **dict(presence),
        "node": node.name,
        "ready": presence.ready and replica.silent_through is not None,
        "abstaining": replica.guard.why_silent(node.federation),
        "coordinator": consensus.proposer(max(0, consensus.hard_state.attempt)),
        "objections": list(replica.objections),
    }
    return Status.model_validate(own | facts_of(node.federation))


def facts_of(federation: FederationState) -> dict[str, object]:
    return {
        "committed": federation.height,
        "state_sha256": federation.digest.hex(),
        "round": federation.state.round,
        "campaign": federation.control.campaign,
        "training": federation.control.is_training,
        "orders": federation.control.orders,
        "standings": {
            node: Standing.of(node, federation) for node in federation.validators.members
        },
    }
