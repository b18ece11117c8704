"""fedfire's defenses as a strategy for any Flower app."""
