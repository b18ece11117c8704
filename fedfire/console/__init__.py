"""The web console of a watch, its JSON API, and the history of incidents."""
