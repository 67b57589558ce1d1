"""Amaranth gateware, free of vendor primitives."""
