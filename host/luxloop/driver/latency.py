"""The converters' latency, from a recording of random codes."""

import math
from typing import NamedTuple

import numpy as np

from luxloop.driver.link import Link
from luxloop.driver.player import Player
from luxloop.driver.program import scope_program
from luxloop.physics.bench import Bench
from luxloop.physics.loop_settings import resting
from luxloop.spec.arrays import Codes, Floats
from luxloop.spec.errors import NoLightError
from luxloop.spec.formats import LATENCY_BITS

SIGNIFICANT = 7  # standard deviations by which a peak must stand out
_SAMPLES = 8192


class Loopback(NamedTuple):
    latency: int
    adc: Codes


def measure_latency(link: Link, bench: Bench) -> Loopback:
    """Finds the latency as `calibrate` does, but drives gently, and leaves the attenuator alone."""
    reach = min(bench.dac_limit_code, math.pi / 2 * bench.dac_codes_per_radian)
    count = min(_SAMPLES, link.build.longest_capture)
    codes = np.random.default_rng(0).uniform(-reach, reach, count).astype(np.int16)
    registers = resting(bench, bench.phase)[1] | {"latency": 1}
    program, frames = scope_program(codes, registers, link.build)
    player = Player(link)
    player.begin()
    ((words, _),) = player.play(program, [frames], 0)
    link.stop()
    adc = program.samples(words)[:count]
    return Loopback(1 + find_latency(codes.astype(np.float64), adc.astype(np.float64)), adc)


def find_latency(dac: Floats, adc: Floats) -> int:
    """From random codes, whatever the modulator's bias and V-pi."""
    from scipy.signal import correlate

    if np.ptp(adc) == 0:
        raise NoLightError("the ADC gives one constant code: check the converters and their cables")
    # Differences keep the slow part of the signal from blurring the peak.
    span, steps = np.abs(dac).max(), np.diff(adc, prepend=adc[0])
    waves = np.exp(1j * np.outer(np.arange(1, 49) / 2 * np.pi / span / 1.5, dac))
    lags = np.array([correlate(steps, wave)[len(dac) - 1 :][: 1 << LATENCY_BITS] for wave in waves])
    strength = np.abs(lags)
    if strength.max() < SIGNIFICANT * np.sqrt(np.mean(strength**2)):
        raise NoLightError("the detector does not answer the modulator: check laser and fibres")
    # A step up at the latency is followed by a step down, which can be as strong.
    return int(np.argmax(strength.max(axis=0) > 0.6 * strength.max()))
