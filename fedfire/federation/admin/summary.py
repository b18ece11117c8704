"""A federation's condition for people: what ``federation status`` and the console show."""

from typing import Literal

from pydantic import BaseModel, ConfigDict

from fedfire.core.errors import FedfireError
from fedfire.core.formatting import plural
from fedfire.federation.admin.client import AdminClient
from fedfire.federation.admin.diagnosis import Statuses, view, why_abstaining, why_stuck
from fedfire.federation.members.bundle import Bundle
from fedfire.federation.members.status import Standing, Status
from fedfire.federation.members.watch_report import WatchSummary
from fedfire.privacy.ledger import Spending


class SiteSummary(BaseModel):
    """A site is ready if it has no ``conditions``. ``notes`` give their reasons, in sentences.

    ``watch`` is None if the site does not answer, or if its release or the server's does not say.
    """

    model_config = ConfigDict(frozen=True)

    name: str
    address: str
    answers: bool
    conditions: list[str]
    health: str
    notes: list[str]
    votes: bool
    may_coordinate: bool
    weight: float | None
    last_contact: float | None
    version: str | None
    block: int | None
    watch: WatchSummary | None
    privacy: Spending | None


class FederationSummary(BaseModel):
    """``own`` is the member that asked. ``stuck`` says why nothing commits, and what to do."""

    model_config = ConfigDict(frozen=True)

    own: str
    topology: Literal["rotating", "fixed"]
    campaign: int
    round: int
    training: bool
    coordinator: str | None
    block: int | None
    stuck: str | None
    sites: list[SiteSummary]


def survey(client: AdminClient) -> Statuses:
    """Raises, with a cause, if no member answers."""
    if not any((statuses := client.survey()).values()) and client.errors:
        cause = next(iter(client.errors.values()))
        raise FedfireError(
            f"No node answers; start the members, or ask `fedfire federation doctor` why. {cause}"
        )
    return statuses


def summarize(bundle: Bundle, statuses: Statuses) -> FederationSummary:
    common, is_fixed = view(statuses), bool(bundle.charter.server)
    return FederationSummary(
        own=bundle.name,
        topology="fixed" if is_fixed else "rotating",
        campaign=common.campaign,
        round=common.round,
        training=common.training,
        coordinator=common.coordinator if common.training else None,
        block=None if is_fixed else common.committed,
        stuck=why_stuck(statuses),
        sites=[
            _site(name, standing, statuses.get(name), common, is_fixed=is_fixed)
            for name, standing in common.standings.items()
        ],
    )


def _site(
    name: str, standing: Standing, own: Status | None, common: Status, *, is_fixed: bool
) -> SiteSummary:
    conditions: dict[str, str | None] = {"no answer": None} if not own else {}
    if standing.evicted:
        conditions["evicted"] = None
    if own:
        conditions |= _node_conditions(name, own, common) | _watch_conditions(name, own.watch)
    notes = [standing.reason and f"{name}: {standing.reason}", *conditions.values()]
    version = (own and own.versions) or standing.version
    return SiteSummary(
        name=name,
        address=standing.address,
        answers=bool(own),
        conditions=list(conditions),
        health=", ".join(conditions) or "ready",
        notes=list(filter(None, notes)),
        votes=standing.votes,
        may_coordinate=standing.may_coordinate,
        weight=standing.weight,
        last_contact=standing.last_contact,
        version=version and version.removeprefix("fedfire ").partition(",")[0][:32],
        block=own.committed if own and not is_fixed else None,
        watch=own.watch if own else None,
        privacy=own.privacy if own else None,
    )


def _node_conditions(name: str, own: Status, common: Status) -> dict[str, str | None]:
    conditions: dict[str, str | None] = {}
    if reason := why_abstaining(own, common):
        conditions["abstains"] = f"{name} abstains: {reason}"
    if own.error:
        conditions["no images"] = f"{name} sends no updates: {own.error}"
    if own.privacy and not own.privacy.rounds_left:
        conditions["budget spent"] = (
            f"{name} sends no more updates: it has spent its privacy budget. It still votes, "
            "and gets each model."
        )
    return conditions if conditions or own.ready else {"starting": None}


def _watch_conditions(name: str, watch: WatchSummary | None) -> dict[str, str]:
    if not watch or watch.state == "none":
        return {}
    if watch.state == "stopped":
        return {"watch stopped": f"{name} raises no alarms: its watch has stopped; start it."}
    if watch.state == "unknown":
        return {"watch unknown": f"{name} gives no readable report of its watch; see its log."}
    conditions, down = {}, watch.cameras - watch.working_cameras
    if not watch.working_cameras:
        conditions["all cameras down"] = f"{name} raises no alarms: none of its cameras works."
    elif down:
        conditions["cameras down"] = f"{name} has {down} of its {watch.cameras} cameras down."
    if watch.faults:
        faults = plural(watch.faults, "fault")
        conditions["watch faults"] = f"{name} has {faults} beside its cameras; see its /health."
    return conditions
