"""The twin's frame controller: from a sequence's codes to the states of a cellular array."""

import numpy as np

from luxloop.physics.stepping import CellPlant
from luxloop.sim.twin import arithmetic
from luxloop.spec.arrays import Codes
from luxloop.spec.cells import CODE_BITS, ArraySetup
from luxloop.spec.formats import VALUE_BITS
from luxloop.spec.messages import Fault, StatusWord


class CellCore:
    """The cellular counterpart of `LoopCore`. ``array`` is None if no chip is connected."""

    samples = 0

    def __init__(self, array: CellPlant | None, settings: dict[str, int], mask: Codes) -> None:
        self._array = array
        self._scaling = settings["gain0"], settings["shift0"], settings["offset"], CODE_BITS
        self._mask = np.asfortranarray(mask, np.float64)
        if array is not None:
            array.set_up(ArraySetup.from_registers(settings))

    def run(self, operands: Codes, first_layer: int) -> tuple[StatusWord, Codes]:
        if self._array is None:
            return StatusWord(Fault.NO_CHIP), operands[:0]
        totals = arithmetic.multiply(operands, self._mask[:, : operands.shape[1]])
        pixels, clipped = arithmetic.drive(arithmetic.round_sums(totals), *self._scaling)
        self._array.clear()
        states = self._array.step(pixels.reshape(totals.shape)) << (VALUE_BITS - CODE_BITS)
        return StatusWord(dac_clipped=clipped), states[None]
