"""Choosing the sizes of a model's free dimensions."""
