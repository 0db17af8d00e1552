"""Judging policies: comparisons, Pareto fronts and the report on a run. Only a cluster needs Ray."""
