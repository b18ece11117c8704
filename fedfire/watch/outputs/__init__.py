"""Where events go, and the queues that keep them until they have arrived."""
