"""The places that hold issues, and the plan of changes to them."""
