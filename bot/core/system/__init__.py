"""Files, text, the console, git and the local cache."""
