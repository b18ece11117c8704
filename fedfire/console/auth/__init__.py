"""Who may use a console."""
