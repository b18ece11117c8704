"""What a member says of itself and of the others.

Nothing here is replicated or checked, so a member may say anything within these bounds.
"""

import time
from collections.abc import Collection
from functools import cache
from importlib.metadata import version
from statistics import fmean
from typing import Annotated, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from fedfire import __version__
from fedfire.core.errors import FedfireError
from fedfire.core.formatting import visible
from fedfire.core.storage import Record
from fedfire.federation.members.bundle import Bundle
from fedfire.federation.members.watch_report import ReportedWatch, read_watch_summary
from fedfire.federation.rotation.consensus.node import Node
from fedfire.federation.state.chain import FederationState
from fedfire.federation.state.charter import Address, Checkpoint, Name
from fedfire.federation.state.protocol import PROTOCOL
from fedfire.privacy.ledger import LEDGER_FILE, WITHHELD, Spending
from fedfire.rounds.record import RoundRecord

_LONGEST_TEXT, _MAX_OBJECTIONS, _MAX_MEMBERS, _LARGEST_FIGURE = 600, 10, 1000, 1e9

_Text = Annotated[str, AfterValidator(lambda text: visible(text[:_LONGEST_TEXT])[:_LONGEST_TEXT])]
_Count = Annotated[int, Field(ge=0, lt=2**64)]
_Figure = Annotated[
    float,
    Field(allow_inf_nan=False),
    AfterValidator(lambda value: max(-_LARGEST_FIGURE, min(value, _LARGEST_FIGURE))),
]


class Standing(BaseModel):
    """``last_contact`` is in seconds. ``weight`` is its update's mean share in recent rounds."""

    address: Annotated[Address, Field(max_length=300)]
    votes: bool = True
    may_coordinate: bool = True
    reason: _Text | None = None
    key: str | None = None
    evicted: bool = False
    trains: bool = True
    version: _Text | None = None
    last_contact: _Figure | None = None
    weight: _Figure | None = None

    @classmethod
    def of(cls, node: str, federation: FederationState, recent: Collection[RoundRecord]) -> Self:
        member, trains = federation.validators.members[node], node in federation.retained
        is_eligible = federation.rotation.is_eligible(node)
        reason = None if is_eligible else "has missed rounds lately"
        if eviction := federation.state.evicted.get(node):
            reason = f"evicted in round {eviction.round}: {eviction.reason[:500]}"
        elif not trains:
            reason = "votes and trains once it is running and has caught up"
        weights = [record.weights.get(node, 0) for record in recent if record.weights]
        return cls(
            address=member.address,
            key=member.key,
            votes=node in federation.validators.voters,
            may_coordinate=is_eligible and trains,
            reason=reason,
            evicted=bool(eviction),
            trains=trains,
            weight=fmean(weights) if weights else None,
        )


class Presence(Record):
    """``ready`` means that it has its features and has found its peers.

    With ``error``, its images cannot be used.
    """

    model_config = ConfigDict(serialize_by_alias=True, validate_by_name=True)

    ready: bool
    campaign: _Count = 0
    model: _Text | None = None
    clock: float | None = Field(None, allow_inf_nan=False)
    versions: _Text | None = None
    backbone: str | None = None
    error: _Text | None = Field(None, alias="trouble")
    protocol: _Count = Field(alias="newest_rules")
    watch: ReportedWatch | None = None
    privacy: Spending | None = None

    @staticmethod
    def of(
        bundle: Bundle,
        campaign: int,
        *,
        ready: bool,
        backbone: str | None,
        error: str | None = None,
    ) -> "Presence":
        folder, watch = bundle.campaign_folder(campaign), read_watch_summary(bundle.path)
        privacy, damage = privacy_of(bundle)
        if bundle.privacy_ledger:  # Which model the watch adopts depends on the site's examples.
            error, watch = damage or (error and WITHHELD), watch.without_model()
        return Presence(
            ready=ready,
            campaign=campaign,
            model=str(folder.path) if folder.is_finished else None,
            clock=time.time(),
            versions=own_versions(),
            backbone=backbone,
            error=error and error[:300],
            protocol=PROTOCOL,
            watch=watch,
            privacy=privacy,
        )


class Status(Presence):
    """``upgrade`` is the configuration in force, if that is not the charter's.

    Only a fixed server has a ``failure``, and names the last campaign that has ``ended``.
    """

    node: str
    abstaining: _Text | None = None
    committed: _Count = 0
    state_sha256: str = ""
    round: _Count = 0
    training: bool = False
    coordinator: _Text = ""
    orders: _Count = 0
    standings: dict[Name, Standing] = Field(max_length=_MAX_MEMBERS)
    objections: Annotated[list[_Text], AfterValidator(lambda said: said[-_MAX_OBJECTIONS:])] = []
    failure: _Text | None = None
    has_forgotten_votes: bool = False
    upgrade: str | None = None
    checkpoint: Checkpoint | None = None
    replies_needed: _Count = 0
    updates_needed: _Count = 0
    undecided_seconds: _Figure = 0
    timeout: float | None = Field(None, allow_inf_nan=False)
    ended: int | None = None


def privacy_of(bundle: Bundle) -> tuple[Spending | None, str | None]:
    """What a private site has spent, or else why that is unknown."""
    try:
        return ledger.spending() if (ledger := bundle.privacy_ledger) else None, None
    except (FedfireError, OSError):
        return None, f"Its {LEDGER_FILE} cannot be read; restore it."


@cache
def own_versions() -> str:
    return f"fedfire {__version__}, Flower {version('flwr')}"


def status_of(
    federation: FederationState,
    presence: Presence,
    recent: Collection[RoundRecord],
    **particulars: object,
) -> Status:
    control, members = federation.control, federation.validators.members
    facts = {
        "committed": federation.height,
        "state_sha256": federation.digest.hex(),
        "round": federation.state.round,
        "campaign": control.campaign,
        "training": control.is_training,
        "orders": control.orders,
        "standings": {node: Standing.of(node, federation, recent) for node in members},
        "upgrade": control.upgrade,
        "replies_needed": federation.requirements.replies,
        "updates_needed": federation.requirements.updates,
        "timeout": federation.settings.timeout,
    }
    return Status.model_validate(dict(presence) | facts | particulars)


def peer_status(node: Node, presence: Presence, refusal: str | None = None) -> Status:
    replica, federation = node.replica, node.federation
    consensus, is_learner = replica.height_state.consensus, node.name in federation.control.learners
    status = status_of(
        federation,
        presence,
        node.recent,
        node=node.name,
        ready=presence.ready and replica.guard.silent_through is not None and not is_learner,
        abstaining=refusal or replica.why_silent(),
        coordinator=consensus.proposer(max(0, consensus.hard_state.attempt)),
        has_forgotten_votes=replica.guard.has_forgotten(federation),
        objections=list(replica.objections),
        checkpoint=replica.checkpoint,
        undecided_seconds=node.undecided_seconds,
    )
    for name, standing in status.standings.items():
        if name == node.name:
            standing.last_contact, standing.version = 0, __version__
        elif contact := node.contacts.members.get(name):
            standing.last_contact = node.contacts.seconds_since(name)
            standing.version = contact.version or None
    return status
