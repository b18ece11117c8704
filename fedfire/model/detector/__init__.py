"""A backbone and its heads as one detector, and what it sees in a picture."""
