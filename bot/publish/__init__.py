"""Turning results into issues."""
