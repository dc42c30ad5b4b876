"""Guiding generated models by what earlier ones have reached in the compiler."""
