"""Step 2, open: a `Runner` plays input through a reservoir on an open board."""
