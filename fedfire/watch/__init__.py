"""Streams, screening, alarms, outputs and the model registry."""
