"""The commands. Each imports what it needs when it runs, which keeps ``--help`` quick."""
