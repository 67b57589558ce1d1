"""Blocks that run on the sample clock: the multiplier array and the sampler."""
