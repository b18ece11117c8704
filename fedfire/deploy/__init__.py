"""From nothing to a running federation: as local processes, under Docker Compose, or on EC2."""
