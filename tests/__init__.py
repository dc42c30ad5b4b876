"""Tests, and under rigs/ what they run on."""
