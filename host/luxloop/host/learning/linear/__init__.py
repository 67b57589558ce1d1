"""Linear regression: ridge, recursive least squares and least mean squares."""
