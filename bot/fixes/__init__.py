"""From an issue to its fix: building commits of MIGraphX, and running reproducers on them."""
