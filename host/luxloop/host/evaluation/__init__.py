"""Measures a model's error on held-out data, beside baselines with no reservoir (rivals)."""
