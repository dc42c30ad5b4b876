"""The things under test, behind one small protocol."""
