"""Everything that is rendered for people."""
