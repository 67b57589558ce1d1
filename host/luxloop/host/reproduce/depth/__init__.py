"""Deep against shallow in noise, with a gain for each layer and trained masks."""
