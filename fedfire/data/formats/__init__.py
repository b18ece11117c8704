"""Label formats, a reader each."""
