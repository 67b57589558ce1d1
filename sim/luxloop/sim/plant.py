"""What a simulated board needs of the physics behind its converters and its frame port."""

from typing import Protocol

from luxloop.physics.plant import Plant as Plant
from luxloop.spec.arrays import Codes
from luxloop.spec.cells import ArraySetup


class CellPlant(Protocol):
    """A cellular array. Its answers do not depend on how many frames it is given at once."""

    def restart(self, seed: int) -> None:
        """Begin a new stream of noise."""

    def set_up(self, setup: ArraySetup) -> None: ...

    def clear(self) -> None: ...

    def step(self, pixels: Codes) -> Codes:
        """The ``(frames, cells)`` states after each of ``(frames, cells)`` pixels."""
