"""What the coordinator and its child processes say to each other about a model."""
