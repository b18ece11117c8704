"""Each camera, from its frames to its events, and the loop that serves them all."""
