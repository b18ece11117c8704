"""From nothing to a running federation: as local processes, under Docker Compose, or on EC2."""

import os

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # Before ONNX Runtime is imported.
