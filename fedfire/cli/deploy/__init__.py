"""``fedfire deploy``."""
