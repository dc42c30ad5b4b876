"""From the names that people give to files on disk."""
