"""Deciding which signature a failure belongs to."""
