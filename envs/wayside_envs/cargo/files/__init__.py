"""A user's own network as tables, and plans as tables."""
