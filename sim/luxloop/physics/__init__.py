"""Models of the physics between DAC and ADC, and of the experiments run on it."""
