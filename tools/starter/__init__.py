"""How the starter is made."""
