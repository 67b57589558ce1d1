"""A board made of a waveform generator and an oscilloscope. See `docs/instruments.md`."""
