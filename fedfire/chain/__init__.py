"""Checked rounds: signed updates, blocks that chain by hash, and proofs of cheating."""
