"""The `mmef` command: one file for each subcommand."""
