"""Side-by-side measurements. docs/results.md has their commands."""
