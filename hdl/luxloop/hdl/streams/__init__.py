"""The readout of every frame, its online training, and output feedback."""
