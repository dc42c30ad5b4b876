"""One small module a command. Each builds its clients and passes them down."""
