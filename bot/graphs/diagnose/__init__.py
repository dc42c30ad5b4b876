"""From a failure to its cause: the operator at fault and a small reproducer."""
