"""Data sets: built in, and read from users' files."""
