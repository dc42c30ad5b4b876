"""Choosing the cases of a sweep or of a comment command."""
