"""Streams: one unbroken pass, with the readout, learning and feedback on the FPGA."""
