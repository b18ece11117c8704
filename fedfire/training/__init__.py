"""What is trained and how: settings, tasks, run folders and simulations."""
