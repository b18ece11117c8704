"""Reaches a running federation of either topology, from any of its bundles."""

from collections.abc import Mapping
from pathlib import Path

from fedfire.federation.admin.client import AdminClient
from fedfire.federation.admin.summary import FederationSummary, summarize
from fedfire.federation.fixed.admin_client import ServerAdminClient
from fedfire.federation.members.bundle import Bundle
from fedfire.federation.members.routes import checked_routes, saved_routes
from fedfire.federation.rotation.admin import PeerAdminClient


def admin_client_of(bundle: Bundle, routes: Mapping[str, str] | None = None) -> AdminClient:
    """``routes`` win over those of the bundle's own node."""
    saved = saved_routes(bundle)
    routes = saved.peers | checked_routes(routes or {})
    if bundle.charter.server:
        return ServerAdminClient(bundle, routes)
    return PeerAdminClient(bundle, routes, saved.local)


def summarize_federation(bundle: Path) -> FederationSummary:
    """Asks the members now, which takes seconds if some are down. Raises if none answers."""
    client = admin_client_of(Bundle(bundle))
    return summarize(client.bundle, client.survey_or_fail())
