"""The fixed server and its sites."""
