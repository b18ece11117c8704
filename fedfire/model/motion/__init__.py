"""How a picture has moved in the last second or two, and where that looks like a flame."""
