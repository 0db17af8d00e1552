"""Real networks: SUMO configs as scenarios, and SUMO itself as an engine."""
