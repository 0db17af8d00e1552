"""Reading and writing Flatland's files."""
