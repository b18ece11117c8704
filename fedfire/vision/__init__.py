"""Frozen backbones, their cached features, and the detector built on them."""

import os

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # Before ONNX Runtime is imported.
