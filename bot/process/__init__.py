"""Running jobs in supervised child processes."""
