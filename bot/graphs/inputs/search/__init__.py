"""Searching for inputs that the reference accepts."""
