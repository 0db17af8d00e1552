"""Training, evaluation and the command line. Knows no domain."""
