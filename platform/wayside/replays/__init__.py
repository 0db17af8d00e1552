"""Episodes as pages, pictures and animations."""
