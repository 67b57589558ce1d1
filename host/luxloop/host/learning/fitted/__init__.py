"""Step 3, fit: immutable records of trained models, and their files."""
