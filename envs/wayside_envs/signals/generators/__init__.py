"""Generated grids and arterials, with their traffic and their fixed-time plans."""
