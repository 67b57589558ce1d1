"""A base class that adds the DAC, the ADC and noise to a floating-point plant."""

import math
from abc import ABC, abstractmethod

import numpy as np

from luxloop.physics.loop import NOISE_SAMPLES, Loop
from luxloop.spec.arrays import Codes, Floats
from luxloop.spec.formats import ADC_BITS, signed_range

# The values of a bench that describe a modulator, its laser and its detectors.
MODULATOR_VALUES = ("phase", "extinction", "bandwidth", "coupling", "drift", "light", "fade")
NO_MODULATOR = dict.fromkeys(("extinction", "bandwidth", "coupling"))


class SampledPlant(ABC):
    """A `Plant` defined by `rest` and `respond`. White noise is added at the ADC, not fed back."""

    def __init__(self, loop: Loop) -> None:
        self.loop, self.latency, self.alpha = loop, loop.latency, 0.0
        self.restart(0)

    @abstractmethod
    def rest(self) -> None:
        """Reset to the state at time 0."""

    @abstractmethod
    def respond(self, drive: Floats) -> Floats:
        """Return the mean signal over each sample, in state units, for a zero-order-held drive."""

    def attenuate(self, decibels: float) -> None:
        self.alpha = self.loop.alpha_at(decibels)

    def restart(self, seed: int) -> None:
        # Unlike `Generator`, `RandomState` gives the same numbers in every release of NumPy.
        self._random = np.random.RandomState(np.random.MT19937(seed))
        self.rest()

    def step(self, dac: Codes) -> Codes:
        loop = self.loop
        signal = self.respond(dac / loop.dac_codes_per_radian)
        signal += self._random.normal(0, loop.noise * math.sqrt(NOISE_SAMPLES), len(dac))
        codes = np.rint(signal * loop.adc_codes_per_unit)
        return np.array(codes.clip(*signed_range(ADC_BITS)), np.int16)
