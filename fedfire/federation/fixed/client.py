"""These have moved to ``fedfire.federation.connect``."""

from fedfire.federation.connect import admin_client_of, summarize_federation

__all__ = ["admin_client_of", "summarize_federation"]
