"""The functions that ``import fedfire`` offers."""
