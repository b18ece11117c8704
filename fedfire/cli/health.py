"""``fedfire federation status`` and ``doctor``."""

from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from fedfire.cli.options import Patience, Routes, assignments, open_admin_client
from fedfire.cli.output import Json, say, say_json, say_table
from fedfire.errors import FedfireError

if TYPE_CHECKING:
    from fedfire.federation.status import Standing, Status

_COLUMNS = (
    "node",
    "address",
    "health",
    "votes",
    "coordinates",
    "version",
    "last contact",
    "weight",
    "block",
)
_OF_PEERS = {"address", "votes", "coordinates", "block"}

AnyBundle = Annotated[Path, Argument(help="Any bundle of the federation.")]


def status(
    bundle: AnyBundle,
    peer: Routes = None,
    json: Json = False,
    wait: Annotated[
        bool, Option("--wait", help="First until the campaign has ended. Exits with 1 if it fails.")
    ] = False,
    check: Annotated[
        bool, Option("--check", help="Exit with 1 unless the bundle's own member answers.")
    ] = False,
    patience: Patience = 120,
) -> None:
    """Show the round, the coordinator, and each node's standing."""
    from fedfire.federation.bundle import Bundle
    from fedfire.federation.diagnosis import view

    client, opened = open_admin_client(bundle, peer), Bundle(bundle)
    if wait:
        client.await_end(patience)
    if not any((statuses := client.survey()).values()) and client.troubles:
        cause = next(iter(client.troubles.values()))
        raise FedfireError(
            f"No node answers; start the members, or ask `fedfire federation doctor` why. {cause}"
        )
    common = view(statuses)
    if json:
        say_json({name: own and own.model_dump() for name, own in statuses.items()})
    else:
        say_status(statuses, is_fixed=bool(opened.charter.server))
    if opened.charter.server and common.failure:
        raise FedfireError(common.failure)
    if check and not statuses.get(opened.name):
        raise FedfireError(f"{opened.name} does not answer; see its log.")


def say_status(statuses: "Mapping[str, Status | None]", *, is_fixed: bool) -> None:
    from fedfire.federation.diagnosis import view, why_stuck

    common = view(statuses)
    doing = f"training, led by {common.coordinator}" if common.training else "idle"
    block = "" if is_fixed else f", block {common.committed}"
    place = f"Campaign {common.campaign}, round {common.round}{block}"
    say(f"{place}: {doing}. Rules version {common.rules}.")
    if reason := why_stuck(statuses):
        say(reason)
    rows = [_row(name, standing, statuses.get(name)) for name, standing in common.standings.items()]
    shown = [c for c in _COLUMNS if not (is_fixed and c in _OF_PEERS)]
    say_table(
        shown, [[row[column] for column in shown] for row in rows], names=len(shown) - 3 + is_fixed
    )
    for name, standing in common.standings.items():
        if standing.reason:
            say(f"{name}: {standing.reason}")
        if (own := statuses.get(name)) and own.abstaining:
            say(f"{name} abstains: {own.abstaining}")
        if own and own.trouble:
            say(f"{name} sends no updates: {own.trouble}")
    for objection in common.objections:
        say(objection)
    if common.model:
        say(f"On {common.node}, the campaign's model is in {common.model}")


def _row(name: str, standing: "Standing", own: "Status | None") -> dict[str, object]:
    health = "no answer"
    if own:
        health = "abstains" if own.abstaining else "no images" if own.trouble else "ready"
        health = "starting" if health == "ready" and not own.ready else health
    version = (own and own.versions) or standing.version or "-"
    seconds = standing.last_contact
    return {
        "node": name,
        "address": standing.address,
        "health": health,
        "votes": "yes" if standing.votes else "no",
        "coordinates": "yes" if standing.may_coordinate else "no",
        "version": version.removeprefix("fedfire ").partition(",")[0],
        "last contact": None if seconds is None else f"{seconds:,.0f} s ago",
        "weight": standing.weight,
        "block": own and own.committed,
    }


def doctor(
    bundle: AnyBundle,
    data: Annotated[Path | None, Option(help="This site's images, as the node is given.")] = None,
    peer: Routes = None,
    json: Json = False,
) -> None:
    """Check certificates, peers, progress, clocks, versions, the backbone, data and disk."""
    from fedfire.federation.bundle import Bundle
    from fedfire.federation.doctor import Doctor

    assignments(peer, "--peer")
    _ = (opened := Bundle(bundle)).charter  # Without one, every check would say the same.
    findings = Doctor(opened, lambda: open_admin_client(bundle, peer), data).findings()
    if json:
        say_json([asdict(finding) for finding in findings])
    else:
        for finding in findings:
            verdict = {True: "ok", False: "FAILED", None: "unchecked"}[finding.passed]
            say(f"{finding.check:<14}{verdict:<11}{finding.text}")
    if any(finding.passed is False for finding in findings):
        raise Exit(1)
