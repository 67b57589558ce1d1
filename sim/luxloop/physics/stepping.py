"""All that a simulated board needs of a plant."""

from __future__ import annotations

from typing import TYPE_CHECKING, Protocol

if TYPE_CHECKING:
    from luxloop.spec.arrays import Codes


class Plant(Protocol):
    """A deterministic function from DAC codes to ADC codes, however they are cut into blocks.

    It may also have ``attenuate(decibels)``, which sets the strength of its feedback.
    """

    @property
    def latency(self) -> int:
        """Samples that the board adds between the plant's answer and its ADC port; at least 1."""

    def restart(self, seed: int) -> None:
        """Go back to rest, with a new stream of noise."""

    def step(self, dac: Codes) -> Codes:
        """The ADC code that answers each DAC code, ``latency`` aside."""
