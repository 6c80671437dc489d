"""The relu-bt command: one thin module a subcommand."""
