"""Finding input shapes and values that the reference accepts."""
