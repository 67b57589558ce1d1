"""The interfaces of a simulated plant, and of gateware that is simulated around one."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any, Protocol

if TYPE_CHECKING:
    from luxloop.spec.arrays import Codes, Indices


class Plant(Protocol):
    """A deterministic function from DAC codes to ADC codes, however they are cut into blocks."""

    @property
    def latency(self) -> int:
        """Samples that the board adds between the plant's answer and its ADC port; at least 1."""

    def restart(self, seed: int) -> None:
        """Go back to rest, with a new stream of noise."""

    def step(self, dac: Codes) -> Codes:
        """The ADC code that answers each DAC code, ``latency`` aside."""

    def attenuate(self, decibels: float) -> None:
        """Set the strength of its feedback. A user's own plant may leave this out."""


class SkippablePlant(ABC):
    """A plant that can jump ahead in time, so that pieces of one job can run in parallel."""

    @abstractmethod
    def skip_to(self, sample: int) -> None:
        """Go to rest, with the drift and the noise of a later time."""


class SimulatedTransport(ABC):
    """A `Transport` to simulated gateware, which also controls the simulated bench.

    Attributes
    ----------
    bypasses_link : whether `run_pieces` can take the place of RUN requests.
    """

    plant: Plant
    watchdog: int
    bypasses_link = False

    @abstractmethod
    def write(self, data: bytes) -> None: ...

    @abstractmethod
    def read(self, count: int) -> bytes: ...

    @abstractmethod
    def close(self) -> None: ...

    @abstractmethod
    def restart(self, seed: int) -> None:
        """Start the bench from rest. The board must be stopped."""

    @abstractmethod
    def skip_to(self, sample: int) -> None:
        """Put a `SkippablePlant` at rest, at a later time. The board must be stopped."""

    def run_pieces(
        self, pieces: Iterable[tuple[int | None, Codes, Indices]], first_layer: int
    ) -> Iterator[Any]:
        """Play each piece of a started job: its start time, its codes, and their bounds."""
        raise NotImplementedError
