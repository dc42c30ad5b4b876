"""Translating one kernel from its source to an x86-64 library. It runs as a process, on the standard library."""
