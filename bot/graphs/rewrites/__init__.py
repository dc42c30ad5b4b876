"""Rewriting a whole model so that it means the same, and keeps away from a defect."""
