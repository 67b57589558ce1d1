"""Device-specific flows."""
