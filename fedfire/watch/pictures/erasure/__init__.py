"""Erasing a camera's or a period's pictures, and all that was made of them."""
