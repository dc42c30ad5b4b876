"""Reading a command from a comment, and listing the cases that answer it."""
