"""The plant of a board whose loop is digital."""

import numpy as np

from luxloop.spec import sine_table
from luxloop.spec.arrays import Codes


class DigitalModulator:
    """A sine lookup table with no noise or memory. The FPGA's digital feedback closes the loop."""

    latency = sine_table.LATENCY

    def __init__(self) -> None:
        self._table = sine_table.modulate(np.arange(sine_table.TURN, dtype=np.int16))

    def restart(self, seed: int) -> None:
        """Do nothing: there is no state."""

    def attenuate(self, decibels: float) -> None:
        """Do nothing: there is no optical feedback."""

    def step(self, dac: Codes) -> Codes:
        return self._table.take(dac & (sine_table.TURN - 1))
