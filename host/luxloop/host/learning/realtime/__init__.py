"""Streams and listening, on a fitted record and an open board."""
