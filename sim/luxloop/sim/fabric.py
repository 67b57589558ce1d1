"""The plant of a board whose loop is digital."""

import numpy as np

from luxloop.spec import fabric
from luxloop.spec.arrays import Codes


class FabricModulator:
    """It has no noise and no memory: the FPGA's digital feedback closes the loop."""

    latency = fabric.LATENCY

    def __init__(self) -> None:
        self._table = fabric.modulate(np.arange(fabric.TURN, dtype=np.int16))

    def restart(self, seed: int) -> None:
        """It is always at rest."""

    def step(self, dac: Codes) -> Codes:
        return self._table.take(dac & (fabric.TURN - 1))
