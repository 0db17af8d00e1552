"""Simulators, scenario files and rule-based baselines. Never imports Ray or torch."""
