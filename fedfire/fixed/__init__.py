"""Only for the servers of fedfire 0.1, which name this package in the app that they send."""
