"""Decoding pictures and video, and the places in a picture."""
