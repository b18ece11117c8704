"""Five sites learn from their false alarms, on the clips. docs/results.md has the method."""
