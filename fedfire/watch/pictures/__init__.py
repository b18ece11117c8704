"""The pictures that a watch saves, and their erasure."""
