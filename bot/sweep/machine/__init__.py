"""The backends, GPUs and cores of this machine."""
