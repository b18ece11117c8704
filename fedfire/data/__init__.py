"""Labelled images: reading, duplicates, splits, partitions and public sources."""
