"""Speed and memory, each beside its baseline. `make bench` runs them, and docs/benchmarks.md has the figures."""
