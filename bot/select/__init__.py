"""Choosing the cases of a sweep, and the regressions to bisect."""
