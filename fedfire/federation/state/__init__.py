"""What all members agree on in either topology: the charter, the state, and how it changes."""
