"""Verstraeten and others, "Pattern classification with CNNs as reservoirs"."""
