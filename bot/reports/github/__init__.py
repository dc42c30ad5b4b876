"""The Markdown that the bot posts: issues, comments and job summaries."""
