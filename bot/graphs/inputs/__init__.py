"""From a graph to shapes and values that the reference accepts. Runs in child processes only."""
