"""Readers for users' files that are not audio."""
