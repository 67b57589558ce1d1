"""Blocks that run on the link clock: messages, registers and the sequencer."""
