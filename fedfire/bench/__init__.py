"""Suites of runs: a grid of settings, run on Ray, and its tables."""
