"""The libraries under test, behind one small protocol."""
