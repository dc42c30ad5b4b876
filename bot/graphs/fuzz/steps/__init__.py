"""Steps, which each add a few nodes that a compiler may rewrite together."""
