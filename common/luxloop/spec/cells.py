"""The contract of a cellular array: its numbers, and the commands of the frame port.

States, pixels and weights are 8-bit codes, and a state of 1 is 128 codes. In one step, each cell
of the window takes its own pixel and the states of its 3 x 3 neighbourhood::

    total = (sum(weight * state) << weight_shift) + (pixel << (image_shift + 4))
    state = min(max((total + 64) >> 7, -127), 127)

Cells outside the window count as 0. `docs/cellular.md` gives the rules of the port.
"""

from dataclasses import dataclass
from enum import IntEnum

CHIP_SIDE = 128
CODE_BITS = 8
UNIT_SHIFT = CODE_BITS - 1
HIGHEST = (1 << UNIT_SHIFT) - 1
TAPS = 9
WEIGHT_SHIFT_BITS = 2
IMAGE_SHIFT_BITS = 3
PIXEL_SHIFT = 4
OP_BITS = 4
TIMEOUT_BITS = 24


class Op(IntEnum):
    """The frame port's opcodes. Each comes with 8 bits of data."""

    TOP = 0  # the window's first row
    LEFT = 1  # its first column
    LAST_ROW = 2  # its rows, less one
    LAST_COLUMN = 3  # its columns, less one
    SHIFTS = 4  # `weight_shift` in the low two bits, and `image_shift` in the next three
    WEIGHT = 5  # the next weight, row by row; the last nine count
    CLEAR = 6  # every state becomes 0
    PIXEL = 7  # the input of the next cell, row by row
    STEP = 8  # ends a frame


@dataclass(frozen=True)
class ArraySetup:
    """An array's window and template, in codes."""

    window_top: int
    window_left: int
    window_rows: int
    window_columns: int
    weights: tuple[int, ...]
    weight_shift: int
    image_shift: int

    @classmethod
    def from_registers(cls, registers: dict[str, int]) -> "ArraySetup":
        named = {name: registers[name] for name in cls.__annotations__ if name != "weights"}
        return cls(weights=tuple(registers[f"weight{tap}"] for tap in range(TAPS)), **named)

    def registers(self) -> dict[str, int]:
        named = {name: value for name, value in vars(self).items() if name != "weights"}
        return named | {f"weight{tap}": weight for tap, weight in enumerate(self.weights)}

    @property
    def cells(self) -> int:
        return self.window_rows * self.window_columns

    @property
    def pixel_codes_per_unit(self) -> float:
        return 2.0 ** (2 * UNIT_SHIFT - PIXEL_SHIFT - self.image_shift)

    @property
    def pixel_range(self) -> float:
        """The drive that a full-scale pixel stands for, in state units."""
        return (1 << UNIT_SHIFT) / self.pixel_codes_per_unit

    @property
    def fits_the_chip(self) -> bool:
        far_edge = max(self.window_top + self.window_rows, self.window_left + self.window_columns)
        return far_edge <= CHIP_SIDE
