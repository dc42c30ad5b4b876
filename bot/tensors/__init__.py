"""Values as they pass between processes, and how they are compared. Workers import this, so it needs only NumPy."""
