"""A federation's condition for people: what ``federation status`` and the console show."""

from fedfire.core.formatting import plural
from fedfire.federation.admin.diagnosis import Statuses, protocol_mismatches, view, why_stuck
from fedfire.federation.members.bundle import Bundle
from fedfire.federation.members.overview import FederationSummary, SiteSummary
from fedfire.federation.members.status import Status
from fedfire.federation.members.watch_report import Obstacle, WatchSummary

_OBSTACLES: dict[Obstacle, str] = {
    "pinned": "its model is pinned; unpin it on its Model page",
    "disk": "its disk is full; make room",
    "backbone": "its watch has the starter's backbones, and the federation has others; have the "
    "admin run `fedfire federation upgrade --from starter`",
    "pictures": "it has too few held-out frames to check one; set held-out under [check]",
}


def summarize(bundle: Bundle, statuses: Statuses) -> FederationSummary:
    common = view(statuses)
    is_fixed = bool(bundle.charter.server)
    mismatches = protocol_mismatches(statuses)
    return FederationSummary(
        asked_by=bundle.name,
        topology="fixed" if is_fixed else "rotating",
        campaign=common.campaign,
        round=common.round,
        training=common.training,
        coordinator=common.coordinator if common.training else None,
        block=None if is_fixed else common.committed,
        stuck=why_stuck(statuses),
        sites=[
            _site(name, common, statuses.get(name), mismatches.get(name), is_fixed=is_fixed)
            for name in common.standings
        ],
        schedule=common.schedule,
        results=common.results,
    )


def _site(
    name: str, common: Status, status: Status | None, mismatch: str | None, *, is_fixed: bool
) -> SiteSummary:
    standing = common.standings[name]
    conditions: dict[str, str | None] = {}
    if mismatch:
        conditions["other protocol"] = mismatch
    elif not status:
        conditions["no answer"] = None
    if standing.evicted:
        conditions["evicted"] = None
    if status:
        conditions |= _node_conditions(name, status)
        conditions |= watch_conditions(name, status.watch)

    notes = [note for note in conditions.values() if note]
    if standing.reason:
        notes.insert(0, f"{name}: {standing.reason}")
    return SiteSummary(
        name=name,
        address=standing.address,
        answers=bool(status),
        conditions=list(conditions),
        health=", ".join(conditions) or "ready",
        notes=notes,
        votes=standing.votes,
        may_coordinate=standing.may_coordinate,
        weight=standing.weight,
        last_contact=standing.last_contact,
        version=_fedfire_version(status.versions if status else standing.version),
        block=status.committed if status and not is_fixed else None,
        watch=status.watch if status else None,
        privacy=status.privacy if status else None,
        has_news=status.has_news if status else None,
    )


def _fedfire_version(versions: str | None) -> str | None:
    if not versions:
        return None
    return versions.removeprefix("fedfire ").partition(",")[0][:32]


def _node_conditions(name: str, status: Status) -> dict[str, str | None]:
    conditions: dict[str, str | None] = {}
    if status.abstaining:
        conditions["abstains"] = f"{name} abstains: {status.abstaining}"
    if status.error:
        conditions["no images"] = f"{name} teaches nothing: {status.error}"
    if not conditions and not status.ready:
        conditions["starting"] = None
    return conditions


def watch_conditions(name: str, watch: WatchSummary) -> dict[str, str]:
    """What is wrong with a site's watch: a few words for each, and a sentence."""
    if watch.state == "none":
        return {}
    if watch.state == "stopped":
        # A watch that runs begins to report only with its first camera.
        cause = "has stopped; start it" if watch.cameras else "has stopped, or has no camera yet"
        return {"watch stopped": f"{name} raises no alarms: its watch {cause}."}
    if watch.state == "unknown":
        return {"watch unknown": f"{name} gives no readable report of its watch; see its log."}

    conditions = {}
    down = watch.cameras - watch.working_cameras
    if not watch.working_cameras:
        conditions["all cameras down"] = f"{name} raises no alarms: none of its cameras works."
    elif down:
        conditions["cameras down"] = f"{name} has {down} of its {watch.cameras} cameras down."
    if watch.faults:
        faults = plural(watch.faults, "fault")
        conditions["watch faults"] = f"{name} has {faults} beside its cameras; see its /health."
    if watch.obstacle:
        conditions["cannot adopt"] = f"{name} adopts no new model: {_OBSTACLES[watch.obstacle]}."
    elif watch.has_refused:
        conditions["model refused"] = f"{name} has refused the last model; its console says why."
    return conditions
