"""Taking results into the ledger."""
