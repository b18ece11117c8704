"""Whole nodes on a virtual clock, network and disk. Only the sockets and the images are missing."""
