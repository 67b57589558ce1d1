"""Drift probes: the answer to a fixed pattern is held against the bench's own, as recorded.

A calibration records that answer at two settings of the attenuator. The bench's twin carries it to
the job's setting, and shows how it changes with bias, light, feedback and drive. A bench that has
no twin is compared with its own answers at the start of the job.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np

from luxloop.physics.bench import Bench
from luxloop.physics.loop import NOISE_SAMPLES
from luxloop.physics.plants.measured import Measured
from luxloop.spec.arrays import Codes, Floats
from luxloop.spec.errors import DriftError, NoLightError

# Shares by which light and feedback may change; half-way to the 5 % that must be caught.
GAIN_TOLERANCE = 0.025
# A compressing amplifier's gain moves a little with the bias that it has to make up.
_USUAL_DRIVE_CHANGE, _DRIVE_TOLERANCE = 0.008, 0.1
_DARK = 0.1
_WORST_MISFIT = 0.06
_ECHO_SAMPLES, _LONGEST, _LONGEST_WARM_UP = 1024, 16384, 1 << 21
_AMPLITUDE = 1.5  # radians
# The change of bias, in radians, or of a gain, as a share, from which a derivative is taken.
_STEP = 0.05


class Reference(NamedTuple):
    """An answer in ADC codes, its ``noise``, and its derivatives. Unknown ones are zeros."""

    answer: Floats
    noise: float
    by_bias: Floats
    by_feedback: Floats
    by_drive: Floats


class Reading(NamedTuple):
    """Radians by which the bias has moved, and shares by which three gains have.

    ``errors`` are the standard errors of those four, and ``misfit`` is the share of the answer that
    neither they nor the noise explain.
    """

    bias: float
    light: float
    feedback: float
    drive: float
    errors: Floats
    misfit: float


def probe_codes(bench: Bench, decibels: float, longest: int = _LONGEST) -> tuple[int, Codes]:
    """The DAC's code at mid-slope, and the codes of the probe, which lasts until echoes come."""
    alpha = abs(bench.alpha_at(decibels))
    scale, limit = bench.dac_codes_per_radian, bench.dac_limit_code
    rest = int(
        np.clip(round(bench.plant.operating_point(bench, alpha, 0)[1] * scale), -limit, limit)
    )
    pattern = _pattern()[: min(bench.whole_delay + _ECHO_SAMPLES, longest, _LONGEST)]
    drive = np.clip(np.rint(scale * pattern), -limit, limit)
    return rest, np.clip(rest + drive, -limit, limit).astype(np.int16)


@cache
def _pattern() -> Floats:
    random = np.random.RandomState(0)
    holds = 2 ** random.randint(5, size=_LONGEST)
    return random.uniform(-_AMPLITUDE, _AMPLITUDE, _LONGEST).repeat(holds)[:_LONGEST]


def read_by_twin(bench: Bench, calibrated: Bench, decibels: float, adc: Floats) -> Reading:
    """``bench`` is ``calibrated``, with the bias where the last probe found it."""
    alphas, own = _departures(calibrated, len(adc))
    if len(alphas):
        alpha = abs(bench.alpha_at(decibels))
        shares = np.array([np.interp(alpha, alphas, each) for each in np.eye(len(alphas))])
        adc = adc - shares @ own
    return _follow(bench, decibels, adc)[0]


@lru_cache(4)
def _departures(bench: Bench, count: int) -> tuple[Floats, Floats]:
    """The alphas at which the probe was recorded, and how each answer differed from the twin's."""
    rows = {}
    for decibels, recorded in bench.plant.probes if isinstance(bench.plant, Measured) else ():
        answer = np.array(recorded, np.float64)
        # A lower DAC limit or another delay may have changed the probe since.
        if len(answer) == count:
            reading, expected = _follow(bench, decibels, answer)
            if max(reading.misfit, abs(reading.drive)) < _WORST_MISFIT:
                rows[abs(bench.alpha_at(decibels))] = answer - expected
    return np.array(sorted(rows)), np.array([rows[alpha] for alpha in sorted(rows)])


def _follow(bench: Bench, decibels: float, adc: Floats) -> tuple[Reading, Floats]:
    """The reading, once the twin's bias has been moved to the bench's; and its answer there."""
    rest, codes = probe_codes(bench, decibels, len(adc))
    alpha = abs(bench.alpha_at(decibels))
    warm_up = math.ceil(min(bench.emptying_time(alpha) * bench.sample_rate, _LONGEST_WARM_UP))
    quiet = replace(bench, noise=0.0, drift=0.0, fade=0.0, light=1.0)

    def answer(bias: float, feedback: float = 1.0, drive: float = 1.0) -> Floats:
        changed = replace(quiet, phase=bench.phase + bias, loop_gain=bench.loop_gain * feedback)
        plant = bench.plant.open(changed)
        plant.attenuate(decibels)
        early = bench.latency - plant.latency
        played = np.pad(
            rest + drive * (codes - float(rest)), (warm_up, early), constant_values=rest
        )
        return plant.step(np.rint(played).astype(np.int16))[warm_up + early :].astype(np.float64)

    def reading_at(bias: float) -> tuple[Reading, Floats]:
        usual, less = answer(bias), 1 - _STEP
        by_bias = (answer(bias + _STEP) - answer(bias - _STEP)) / (2 * _STEP)
        weaker = (usual - [answer(bias, less), answer(bias, less, less)]) / _STEP
        noise = bench.noise * bench.adc_codes_per_unit * math.sqrt(NOISE_SAMPLES)
        reading = read(Reference(usual, 2 * noise, by_bias, *weaker), adc)
        return reading._replace(bias=bias + reading.bias), usual + reading.bias * by_bias

    bias, (reading, expected) = 0.0, reading_at(0.0)
    if abs(reading.bias) > 0.3 or abs(reading.light) > 0.3 or reading.misfit > _WORST_MISFIT:
        turn = sorted(np.linspace(-math.pi, math.pi, 25).tolist(), key=abs)
        bias = min(turn, key=lambda each: float(np.std(adc - answer(each))) * (1 + abs(each) / 10))
        reading, expected = reading_at(bias)
    for _ in range(4):
        if not 0.02 < abs(reading.bias - bias) < 1:
            break
        reading, expected = reading_at(bias := reading.bias)
    return reading, expected


def own_reference(bench: Bench, play: Callable[[Bench], Floats]) -> Reference:
    """From the bench alone. ``play`` gives its answer to the probe, at the bias of a `Bench`."""
    first, above, below, again = (
        play(replace(bench, phase=bench.phase - moved)) for moved in (0, 2 * _STEP, -2 * _STEP, 0)
    )
    usual, noise, unknown = (first + again) / 2, float(np.std(first - again)), np.zeros(len(first))
    if np.std(usual) < _DARK / 5 * bench.adc_codes_per_unit:
        raise NoLightError("the detector hardly answers the DAC: check laser and fibres")
    return Reference(usual, noise, (above - below) / (4 * _STEP), unknown, unknown)


def read(reference: Reference, adc: Floats) -> Reading:
    """An offset and a slope in the answer, as from hum, do not count."""
    usual, noise, by_bias, by_feedback, by_drive = reference
    trend = np.vander(np.linspace(-1, 1, len(adc)), 2)
    design = np.column_stack([by_bias, usual, by_feedback, by_drive, trend])
    normal = design.T @ design
    # On a straight curve, more drive looks like more light. It is then taken for that.
    normal[3, 3] += (max(noise, 1.0) / _USUAL_DRIVE_CHANGE) ** 2
    inverse = np.linalg.pinv(normal, hermitian=True)
    changes = inverse @ (design.T @ (adc - usual))
    missed = float(np.var(adc - usual - design @ changes))
    misfit = math.sqrt(max(missed - noise**2, 0)) / max(float(np.std(usual)), 1.0)
    bias, light, feedback, drive = changes[:4].tolist()
    return Reading(bias, light, feedback, drive, np.sqrt(missed * np.diag(inverse)[:4]), misfit)


def check(reading: Reading, alpha: float) -> None:
    """Raise an error for any change that moving the bias would not put right."""
    _, light_error, feedback_error, _ = 3 * reading.errors
    if abs(1 + reading.light) < _DARK and reading.misfit < _WORST_MISFIT:
        raise NoLightError(
            f"the detector sees {abs(1 + reading.light):.1%} of the light that it should: "
            "check laser and fibres"
        )
    if reading.misfit > _WORST_MISFIT or abs(reading.drive) > _DRIVE_TOLERANCE:
        raise DriftError("the bench no longer answers as it was calibrated to: calibrate it again")
    if abs(reading.light) > GAIN_TOLERANCE + light_error:
        raise DriftError(
            f"the light is at {1 + reading.light:.0%} of what the driver expects, and alpha with "
            "it: restore it, or calibrate again"
        )
    # A weak echo is hard to measure, and matters little.
    if abs(reading.feedback) > max(GAIN_TOLERANCE + feedback_error, 0.008 / max(abs(alpha), 1e-9)):
        raise DriftError(
            f"the echo has a gain of {alpha * (1 + reading.feedback):+.2f}, not {alpha:+.2f}: "
            "attenuator, polarity or delay has changed, so calibrate again"
        )
