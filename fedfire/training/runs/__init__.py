"""The run folder, its summary, and the export of its detector."""
