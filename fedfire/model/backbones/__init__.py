"""Frozen backbones: their download, their export to ONNX, and their cached features."""
