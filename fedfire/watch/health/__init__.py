"""Whether each part of a watch works, and who is told."""
