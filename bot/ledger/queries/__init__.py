"""Questions about a signature. None of them changes the ledger."""
