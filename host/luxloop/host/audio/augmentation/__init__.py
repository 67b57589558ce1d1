"""Added noise, and augmented copies of training recordings."""
