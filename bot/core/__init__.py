"""What every other package may use: the records, the settings, the terms and the plumbing."""
