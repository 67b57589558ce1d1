"""Measures the converters' latency and the plant's slopes, with a dithered slow sweep.

Each stretch of the sweep responds to the dither in proportion to the slope there. That holds for
any curve, bias and coupling, and behind any filter.
"""

import math
from typing import NamedTuple

import numpy as np

from luxloop.driver.link import Link
from luxloop.driver.player import Player
from luxloop.physics.bench import Bench
from luxloop.physics.loop_settings import bias_registers, hold_registers
from luxloop.physics.step_response import ARRIVAL_REACH, arrival
from luxloop.spec.arrays import Codes, Floats
from luxloop.spec.errors import NoLightError
from luxloop.spec.formats import LATENCY_BITS

SIGNIFICANT = 9  # standard deviations by which a peak must stand out
_SAMPLES, _STRETCHES = 8192, 32
_LAGS = (1 << LATENCY_BITS) + 64
_EARLIEST = 24  # samples by which a response may begin before its steepest rise


class Loopback(NamedTuple):
    """A latency measurement and its raw ADC codes.

    ``arrival`` is where the impulse response reaches half of its peak, in samples.
    """

    arrival: float
    adc: Codes

    @property
    def latency(self) -> int:
        return round(self.arrival)


class DitherResponse(NamedTuple):
    """The response's ``lag``, and each stretch's cross-correlation with the dither.

    ``error`` is the rms that a correlation has by chance.
    """

    lag: int
    correlations: Floats
    error: float

    @property
    def slopes(self) -> Floats:
        return self.correlations[:, self.lag]


def measure_latency(link: Link, bench: Bench) -> Loopback:
    """Measure the latency from DAC to ADC with a gentle drive, at any attenuation."""
    rest = bias_registers(bench, 0.0)[1]["offset"] if bench.plant.is_measured else 0
    reach = min(bench.dac_limit_code - abs(rest), math.pi / 2 * bench.dac_codes_per_radian)
    count = min(_SAMPLES, link.build.longest_capture)
    dither = np.random.default_rng(0).choice([-1.0, 1.0], count)
    codes = (reach * (0.7 * triangle(count) + 0.3 * dither)).astype(np.int16)
    player = Player(link)
    player.begin()
    adc, _ = player.capture(codes, hold_registers(bench, rest) | {"latency": 1})
    link.stop()
    found = dither_response(dither, adc.astype(np.float64), hold=1, stretches=_STRETCHES)
    first = max(found.lag - _EARLIEST, 0)
    impulse = np.cumsum(found.slopes @ found.correlations[:, first : found.lag + ARRIVAL_REACH])
    return Loopback(1 + first + arrival(impulse), adc)


def triangle(count: int) -> Floats:
    """Return one period of a triangle wave: from 0 up to 1, down to -1, and back to 0."""
    return np.interp(np.arange(count) / count, [0, 0.25, 0.75, 1], [0, 1, -1, 0])


def dither_response(dither: Floats, adc: Floats, *, hold: int, stretches: int) -> DitherResponse:
    """Cross-correlate ``adc`` with a random ±1 ``dither`` held for ``hold`` samples."""
    from scipy.signal import fftconvolve

    if np.ptp(adc) == 0:
        raise NoLightError("the ADC gives one constant code: check the converters and their cables")
    # Differences keep the sweep itself from drowning the dither.
    steps = np.pad(adc - np.pad(adc, (hold, 0), "edge")[:-hold], (0, _LAGS))
    length = len(dither) // stretches
    windows = np.lib.stride_tricks.sliding_window_view(steps, length + _LAGS)[::length][:stretches]
    played = dither[: length * stretches].reshape(stretches, length)
    correlations = fftconvolve(windows, played[:, ::-1], "valid", axes=1) / length
    strength = np.mean(correlations**2, axis=0)
    chance = float(np.median(strength))
    excess = strength - chance
    if excess.max() <= SIGNIFICANT * 1.5 * np.median(np.abs(excess)) + chance / 2:
        raise NoLightError("the detector does not answer the DAC: check laser and fibres")
    # A step up at the latency is followed by a step down, which can be stronger.
    lag = int(np.argmax(excess > 0.3 * excess.max()))
    while (
        lag < _LAGS and correlations[:, lag + 1] @ correlations[:, lag] > stretches * strength[lag]
    ):
        lag += 1
    return DitherResponse(lag, correlations, math.sqrt(chance))
