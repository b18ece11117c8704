"""The detector: frozen backbones, the heads on their features, and the pictures that teach them."""

import os

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # Before ONNX Runtime is imported.
