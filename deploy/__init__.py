"""The checkout's way to `fedfire deploy`, and the systemd units. It is not installed."""
