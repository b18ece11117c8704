"""Federated indoor fire detection on Flower."""

# A literal, as code from a Flower app bundle may run where another fedfire is installed.
# A test holds it equal to the version in pyproject.toml.
__version__ = "0.2.0"
