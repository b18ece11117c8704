"""Programs that make what fedfire ships. They are not installed."""
