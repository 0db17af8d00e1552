"""A run from start to end: the loop, validation and interrupts."""
