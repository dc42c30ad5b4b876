"""What the bot remembers, and how results change it."""
