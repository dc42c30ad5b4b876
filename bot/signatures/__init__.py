"""From a log to a fingerprint, and from fingerprints to signatures."""
