"""Instruments on VISA, through PyMeasure's drivers. None has met a real instrument."""
