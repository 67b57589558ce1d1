"""Instruments on VISA, through PyMeasure's drivers. None has been tested on real hardware."""
