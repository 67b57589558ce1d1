"""Files, progress bars and provenance, for every other package."""
