"""Altered views of training images, and composites with a flame laid in."""
