"""Loops that are described by their `Responses`: measured benches, and flawed modulators."""
