"""What a watch costs and how soon it answers, with live cameras, beside an earlier release."""
