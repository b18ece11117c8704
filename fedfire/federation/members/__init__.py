"""A member's bundle and keys, how it joins, and its own work in a round."""
