"""Measures how long a simulated plant remembers."""

import math

import numpy as np

from luxloop.physics.loop import Loop
from luxloop.physics.stepping import Plant

_KICK = 4096  # samples
_MAX_TRIPS = 250
# Rounding hides a difference of up to two codes, and another drive may leave more than this one.
_MARGIN = 1.25


def measure_memory(plant: Plant, loop: Loop, alpha: float, bias: float, quiet: int = 0) -> float:
    """Samples after a random drive until the plant answers, within a code, as if it had rested.

    The two must then agree for ``quiet`` samples and for two round trips, since an echo may be on
    its way. The result is infinite for a plant that does not forget.
    """
    plant.attenuate(loop.attenuation(alpha))
    quiet, limit = max(quiet, math.ceil(2 * loop.delay_samples)), loop.dac_limit_code
    kick = np.random.RandomState(0).uniform(-1, 1, _KICK // 32).repeat(32)

    def answer(strength: float, samples: int) -> np.ndarray:
        drive = bias - loop.phase + np.pad(strength * kick, (0, samples))
        codes = np.clip(np.rint(drive * loop.dac_codes_per_radian), -limit, limit)
        plant.restart(0)
        return plant.step(codes.astype(np.int16))[_KICK:]

    samples = 2 * quiet
    while True:
        differs = np.flatnonzero(np.abs(answer(1, samples) - answer(0, samples)) > 1)
        if (last := int(differs.max(initial=0))) < samples - quiet:
            return _MARGIN * last
        if samples > max(_MAX_TRIPS * loop.delay_samples, 2 * quiet):
            return math.inf
        samples *= 4
