"""Differential privacy at a site, and the attacks that show what happens without it."""
