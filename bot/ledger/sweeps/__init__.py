"""The record of each sweep, and its pass rates."""
