"""Frames from streams, devices, uploads and recordings. No error names an address."""
