"""From a graph to shapes and values that the reference accepts. This package runs only in child processes."""
