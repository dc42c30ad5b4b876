"""Cutting a failing model down."""
