"""The chip's side of the frame port."""

from collections import deque

import numpy as np

from luxloop.physics.stepping import CellPlant
from luxloop.spec.cells import IMAGE_SHIFT_BITS, TAPS, WEIGHT_SHIFT_BITS, ArraySetup, Op


class ChipPort:
    """Turns the port's commands into calls on ``chip``."""

    def __init__(self, chip: CellPlant) -> None:
        self.chip = chip
        self._settings: dict[int, int] = {}
        self._weights: deque[int] = deque(maxlen=TAPS)
        self._pixels: list[int] = []

    def take(self, op: int, data: int) -> list[int]:
        """Execute one command, and return the states that it outputs, if any."""
        signed = data - 256 * (data >= 128)
        if op == Op.PIXEL:
            self._pixels.append(signed)
        elif op == Op.STEP:
            pixels, self._pixels = np.array([self._pixels], np.int16), []
            return self.chip.step(pixels)[0].tolist()  # type: ignore[no-any-return]
        elif op == Op.CLEAR:
            self._pixels = []
            self.chip.set_up(self._setup())
            self.chip.clear()
        elif op == Op.WEIGHT:
            self._weights.append(signed)
        else:
            self._settings[op] = data
        return []

    def _setup(self) -> ArraySetup:
        settings = self._settings
        image_shift, weight_shift = divmod(settings[Op.SHIFTS], 1 << WEIGHT_SHIFT_BITS)
        return ArraySetup(
            window_top=settings[Op.TOP],
            window_left=settings[Op.LEFT],
            window_rows=settings[Op.LAST_ROW] + 1,
            window_columns=settings[Op.LAST_COLUMN] + 1,
            weights=tuple(self._weights),
            weight_shift=weight_shift,
            image_shift=image_shift % (1 << IMAGE_SHIFT_BITS),
        )
