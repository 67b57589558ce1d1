"""Optimisation of settings and masks. The entry point is `tuning.tune`."""
