"""Public images and research tasks, and their download."""
