"""Flower's own programs, started and ended by fedfire."""
