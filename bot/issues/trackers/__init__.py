"""The places that hold issues: GitHub, or a folder."""
