"""The long-lived process of one site: its identity, its peers and its history."""
