"""Error on held-out data, always beside the strongest simple rival."""
