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
    from fedfire.federation.status import Status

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
    from fedfire.federation.admin import view
    from fedfire.federation.bundle import Bundle

    console, opened = open_admin_client(bundle, peer), Bundle(bundle)
    if wait:
        console.await_end(patience)
    common = view(statuses := console.survey())
    if json:
        say_json({name: own and own.model_dump() for name, own in statuses.items()})
    else:
        say_status(statuses, is_fixed=bool(opened.charter.server))
    if opened.charter.server and common.failure:
        raise FedfireError(common.failure)
    if check and not statuses.get(opened.name):
        raise FedfireError(f"{opened.name} does not answer; see its log.")


def say_status(statuses: "Mapping[str, Status | None]", *, is_fixed: bool) -> None:
    from fedfire.federation.admin import view

    common = view(statuses)
    doing = f"training, led by {common.coordinator}" if common.training else "idle"
    block = "" if is_fixed else f", block {common.committed}"
    say(f"Campaign {common.campaign}, round {common.round}{block}: {doing}.")
    rows = []
    for name, standing in common.standings.items():
        own = statuses.get(name)
        health = ("ready" if own.ready else "starting") if own else "no answer"
        marks = ("yes" if mark else "no" for mark in (standing.votes, standing.may_coordinate))
        rows.append([name, standing.address, health, *marks, own and own.committed])
    if is_fixed:
        say_table(["node", "health"], [[row[0], row[2]] for row in rows], names=2)
    else:
        say_table(["node", "address", "health", "votes", "coordinates", "block"], rows, names=5)
    for name, standing in common.standings.items():
        if standing.reason:
            say(f"{name}: {standing.reason}")
        if (own := statuses.get(name)) and own.abstaining:
            say(f"{name} abstains: {own.abstaining}")
    for objection in common.objections:
        say(objection)
    if common.model:
        say(f"On {common.node}, the campaign's model is in {common.model}")


def doctor(
    bundle: AnyBundle,
    data: Annotated[Path | None, Option(help="This site's images, as the node is given.")] = None,
    peer: Routes = None,
    json: Json = False,
) -> None:
    """Check certificates, peers, clocks, versions, the backbone, data and disk."""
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
