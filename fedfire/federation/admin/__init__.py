"""Founding a federation, giving it commands, and finding out how it is."""
