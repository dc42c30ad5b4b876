"""One module for each stored file."""
