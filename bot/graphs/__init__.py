"""Everything that opens a model. It runs only in child processes, because models crash parsers."""
