"""Watching cameras: streams, the alarm rule, outputs, and the models on duty."""
