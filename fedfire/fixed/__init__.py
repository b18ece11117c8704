"""A federation around a trusted server: a SuperLink, and a SuperNode at each site."""
