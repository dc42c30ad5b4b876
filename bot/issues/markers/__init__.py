"""The hidden marker in each of the bot's issues, and what can be recovered from it."""
