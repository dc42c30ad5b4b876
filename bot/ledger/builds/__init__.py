"""The order of builds, and the builds that each lane runs."""
