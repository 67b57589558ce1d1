"""What a simulated board needs of the physics behind its converters and its frame port."""

from typing import Protocol

from luxloop.spec.arrays import Codes
from luxloop.spec.cells import ArraySetup


class Plant(Protocol):
    """A deterministic function from DAC codes to ADC codes, however they are cut into blocks."""

    @property
    def latency(self) -> int:
        """Samples that the board adds between the plant's answer and its ADC port; at least 1."""

    def restart(self, seed: int) -> None:
        """Go back to rest, with a new stream of noise."""

    def step(self, dac: Codes) -> Codes:
        """The ADC code that answers each DAC code, ``latency`` aside."""


class CellPlant(Protocol):
    """A cellular array. Its answers do not depend on how many frames it is given at once."""

    def restart(self, seed: int) -> None:
        """Begin a new stream of noise."""

    def set_up(self, setup: ArraySetup) -> None: ...

    def clear(self) -> None: ...

    def step(self, pixels: Codes) -> Codes:
        """The ``(frames, cells)`` states after each of ``(frames, cells)`` pixels."""
