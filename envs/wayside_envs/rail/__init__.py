"""Trains on Flatland's rules, each train an agent."""
