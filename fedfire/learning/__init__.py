"""The head that is trained on frozen features, local training, and metrics."""
