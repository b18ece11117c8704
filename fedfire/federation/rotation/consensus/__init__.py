"""Tendermint, blocks and their validation, the replica and sync. No sockets and no clock."""
