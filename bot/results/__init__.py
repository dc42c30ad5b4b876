"""Results folders, and what their results mean."""
