"""Dispatching on real railways, in the format of DISPLIB."""
