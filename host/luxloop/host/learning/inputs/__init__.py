"""Checks, scaling and input taps; and the search for duplicates and overlaps."""
