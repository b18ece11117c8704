"""From a frame to its scores for flames and smoke."""
