"""Loading and saving the ledger, in a folder or on a git branch."""
