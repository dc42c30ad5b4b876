"""What the bot knows about MIGraphX's switches, variables and operator names."""
