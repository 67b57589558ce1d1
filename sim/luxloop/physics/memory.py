"""Measures the ring-down time of a simulated plant."""

import math

import numpy as np

from luxloop.physics.loop import Loop
from luxloop.physics.stepping import Plant
from luxloop.spec.arrays import Codes

_BURST_SAMPLES = 4096  # samples
_MAX_TRIPS = 250
# Rounding hides a difference of up to two codes, and another drive may leave more than this one.
_MARGIN = 1.25


def measure_memory(plant: Plant, loop: Loop, alpha: float, bias: float, quiet: int = 0) -> float:
    """Return the samples after a random burst until the output is within a code of its rest.

    The driven and undriven outputs must then agree for ``quiet`` samples and for two round trips,
    since an echo may still be in the loop. The result is infinite if they never converge.
    """
    plant.attenuate(loop.attenuation(alpha))
    quiet, limit = max(quiet, math.ceil(2 * loop.delay_samples)), loop.dac_limit_code
    burst = np.random.RandomState(0).uniform(-1, 1, _BURST_SAMPLES // 32).repeat(32)

    def respond(strength: float, samples: int) -> Codes:
        drive = bias - loop.phase + np.pad(strength * burst, (0, samples))
        codes = np.clip(np.rint(drive * loop.dac_codes_per_radian), -limit, limit)
        plant.restart(0)
        return plant.step(codes.astype(np.int16))[_BURST_SAMPLES:]

    samples = 2 * quiet
    while True:
        differs = np.flatnonzero(np.abs(respond(1, samples) - respond(0, samples)) > 1)
        if (last := int(differs.max(initial=0))) < samples - quiet:
            return _MARGIN * last
        if samples > max(_MAX_TRIPS * loop.delay_samples, 2 * quiet):
            return math.inf
        samples *= 4
