"""Reasons why a mismatch may not be the compiler's fault."""
