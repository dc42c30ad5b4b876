"""People's issues and decisions."""
