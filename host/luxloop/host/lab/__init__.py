"""Work at the bench: the scope, and calibration."""
