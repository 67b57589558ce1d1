"""The built-in data sets and series."""
