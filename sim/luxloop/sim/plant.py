"""The interfaces of the physics behind a simulated board's converters and frame port."""

from typing import Protocol

from luxloop.physics.plant import Plant as Plant
from luxloop.spec.arrays import Codes
from luxloop.spec.cells import ArraySetup


class CellPlant(Protocol):
    """A cellular array. Its output does not depend on how many frames it is given at once."""

    def restart(self, seed: int) -> None:
        """Reseed the noise."""

    def set_up(self, setup: ArraySetup) -> None: ...

    def clear(self) -> None: ...

    def step(self, pixels: Codes) -> Codes:
        """Run one step for each frame of ``(frames, cells)`` pixels, and return the states."""
