"""A federation on EC2 instances, in a network of its own."""
