"""Intermodal freight and supply chains, with each shipment an agent."""
