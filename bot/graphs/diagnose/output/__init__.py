"""Writing a reproducer for people."""
