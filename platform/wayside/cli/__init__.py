"""The `wayside` command: arguments, progress and tables."""
