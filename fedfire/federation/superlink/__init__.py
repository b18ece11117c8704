"""Flower's SuperLink and SuperNode, as a fixed server and the ``superlink`` link both run them."""
