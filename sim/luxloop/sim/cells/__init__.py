"""Models of the cellular array: the ideal lattice, and an ACE16k-like chip."""
