"""Reads the files that parameters and calls may name, alike for Python and for the commands."""
