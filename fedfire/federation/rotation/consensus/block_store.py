"""Moved to ``fedfire.federation.state.block_store``."""

from fedfire.federation.state.block_store import BlockStore

__all__ = ["BlockStore"]
