"""Generating small valid models, each from a seed."""
