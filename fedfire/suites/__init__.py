"""Suites: grids of simulations, run side by side and summed up in tables."""

from pathlib import Path

SHIPPED = Path(__file__).with_name("shipped")


def shipped_names() -> list[str]:
    return sorted(path.stem for path in SHIPPED.glob("*.toml"))
