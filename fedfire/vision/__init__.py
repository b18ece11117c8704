"""Frozen backbones, their cached features, and the detector built on them."""
