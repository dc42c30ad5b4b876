"""The command line. Each command builds its clients and passes them down."""
