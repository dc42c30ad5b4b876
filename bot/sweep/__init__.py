"""Scheduling, isolating and judging cases."""
