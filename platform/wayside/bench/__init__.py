"""Speed, measured beside each peer in the same run."""
