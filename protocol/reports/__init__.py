"""What an authority signs, whom to trust for it, and how an auditor checks it."""
