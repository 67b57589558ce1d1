"""Simulated benches and boards."""
