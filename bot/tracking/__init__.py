"""The ledger, and everything that is decided from it."""
