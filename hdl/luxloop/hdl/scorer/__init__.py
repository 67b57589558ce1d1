"""The readout on the FPGA: from a run's states to its class scores."""
