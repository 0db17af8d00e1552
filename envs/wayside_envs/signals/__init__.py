"""Traffic signals: each intersection chooses its next phase."""
