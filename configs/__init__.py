"""The shipped experiment configs, usable by name."""
