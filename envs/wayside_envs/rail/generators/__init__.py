"""Fresh networks, lines and timetables."""
