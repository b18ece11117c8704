"""Moved to ``fedfire.federation.state.commits``."""

from fedfire.federation.state.commits import (
    BrokenChainError,
    advance,
    certificate,
    header_of,
    sync_state,
    verified,
)

__all__ = ["BrokenChainError", "advance", "certificate", "header_of", "sync_state", "verified"]
