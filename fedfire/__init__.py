"""Federated indoor fire detection on Flower."""
