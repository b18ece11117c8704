"""What is trained: fire, or a research task."""
