"""The heads that are trained on frozen features, their local training, and metrics."""
