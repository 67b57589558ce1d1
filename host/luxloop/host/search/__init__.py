"""Searches for better settings and masks. `tuning.tune` is the way in."""
