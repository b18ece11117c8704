"""A round, from a node's work to the stored result, whatever carries the messages."""
