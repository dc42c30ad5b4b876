"""Choosing which cases this run tests."""
