"""Measures a model on recordings: calibration, labelled clips, and drills."""
