"""Turns a `LoopFit` into a `Bench`, in the units that a reservoir's settings are given in.

A state of 1 is half of the rise of the slope that is worked on, and a drive of 1 would give that at
the steepness of its middle. For a sine they are the light's swing and a radian.
"""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import minimize_scalar

from luxloop.host.lab.fit_stages import Scales
from luxloop.host.lab.loop_fit import LoopFit
from luxloop.host.lab.slopes import Slope, nearest_slopes, share_that_fits
from luxloop.physics import step_response
from luxloop.physics.bench import Bench
from luxloop.physics.dial import Pairs
from luxloop.physics.plants.measured import Calibrated, Measured
from luxloop.physics.responses import Curve, Response, Responses
from luxloop.spec.arrays import Floats
from luxloop.spec.errors import BoardError
from luxloop.spec.formats import ADC_BITS, DAC_BITS, LATENCY_BITS

# The rms by which a curve may miss a sine and still be called one, and be carried on as one.
_SINE, _TRUE_SINE = 0.02, 0.004
# Radians: the least span that shows a V-pi, the most that is fitted, and room for a drive.
_MIN_SPAN, _MAX_SPAN, _ROOM = 1.6, 4.8, 0.8
_MIN_CANCEL_ERROR = 0.01
# A dial that gains this excess with each decibel follows another law, such as one of amplitude.
# That is then carried on to 0 dB, and for so many decibels past the weakest setting.
_OTHER_LAW, _BEYOND = 0.15, 40.0


class Units(NamedTuple):
    """The bench's phase is ``(x - zero) / drive``, and its level ``(level - middle) / swing``."""

    zero: float
    drive: float
    middle: float
    swing: float
    sine_misfit: float = math.inf


def measured_bench(given: Bench, plant: Calibrated, **values: Any) -> Bench:
    """From ``latency`` and ``delay`` in samples, the codes of each unit, and other values."""
    if (latency := values["latency"]) >= 1 << LATENCY_BITS:
        raise BoardError(
            f"the answer comes after {latency} samples, and the gateware waits for at most "
            f"{(1 << LATENCY_BITS) - 1}: shorten the cables between DAC and ADC"
        )
    volts, leak = given.dac_full_scale / 2 ** (DAC_BITS - 1), -math.log(values.pop("high_pass"))
    values["delay"] /= given.sample_rate
    return Bench(
        sample_rate=float(given.sample_rate),
        dac_limit=float(given.dac_limit),
        dac_full_scale=float(given.dac_full_scale),
        v_pi=math.pi * values.pop("dac_codes") * volts,
        adc_full_scale=2 ** (ADC_BITS - 1) / values.pop("adc_codes"),
        coupling=leak * given.sample_rate / (2 * math.pi) or None,
        cancel_error=_MIN_CANCEL_ERROR,
        plant=plant,
        **values,
    )


def dial_of(alphas: Mapping[float, float]) -> tuple[float, Pairs]:
    """The gain at 0 dB and the dial's excess, from alphas by decibels, as far as they fall."""
    kept: dict[float, float] = {}
    for decibels, alpha in sorted(alphas.items()):
        if 0 < abs(alpha) < 0.999 * min(map(abs, kept.values()), default=math.inf):
            kept[decibels] = alpha
    gains = {at: alpha * 10 ** (at / 10) for at, alpha in kept.items()}
    if len(kept) > 2:
        slope = float(np.polyfit(list(gains), np.log10(np.abs(list(gains.values()))), 1)[0])
        if abs(10 * slope) > _OTHER_LAW:
            first, last = min(gains), max(gains)
            ends = {0.0: (first, -first), last + _BEYOND: (last, _BEYOND)}
            gains |= {at: gains[end] * 10 ** (slope * far) for at, (end, far) in ends.items()}
            gains = dict(sorted(gains.items()))
    loop_gain = next(iter(gains.values()), 0.0)
    return loop_gain, tuple((at, 10 * math.log10(abs(loop_gain / g))) for at, g in gains.items())


def describe(fit: LoopFit, scales: Scales, given: Bench, *, is_fixed: bool, noise: float) -> Bench:
    """``noise`` is in ADC codes. Every run with a gain becomes a point of the dial."""
    closed = [run for run in fit.runs if run.gain]
    drive_gain, detector_gain = sum(fit.drive.taps), sum(fit.detector.taps)
    feedback_gain = math.copysign(fit.feedback.peak_gain, max(fit.feedback.taps, key=abs))
    polarity = 1 if not closed or closed[-1].gain * feedback_gain * detector_gain > 0 else -1

    muted, limit = -scales.middle / scales.dac, given.dac_limit_code / scales.dac
    driven = np.concatenate([run.rest + run.drive for run in fit.runs])
    x = np.linspace(driven.min(), driven.max(), 4000)
    levels = detector_gain * fit.curve(x)
    slopes = nearest_slopes(x - muted, detector_gain * fit.curve.slope(x), levels)
    used = slopes.get(polarity) or slopes[-polarity]
    units = _sine_units(x - muted, levels, used) or _plain_units(used, limit)
    phase, is_sine = -units.zero / units.drive, units.sine_misfit < _SINE
    middles = {sign: phase + slope.middle / units.drive for sign, slope in slopes.items()}
    if is_sine:
        room = max(limit / units.drive - _ROOM, 0)
        for sign, middle in middles.items():
            quadrature = math.pi * round(middle / math.pi)
            middles[sign] = float(np.clip(quadrature, phase - room, phase + room))

    curve = Curve(
        phase + (fit.curve.first - muted) / units.drive,
        fit.curve.step / units.drive,
        tuple((detector_gain * np.array(fit.curve.levels) - units.middle) / units.swing),
    )
    if units.sine_misfit < _TRUE_SINE:
        curve = _carried_on(curve, phase + (x[[0, -1]] - muted) / units.drive, limit / units.drive)
    working = middles.get(polarity, middles.get(-polarity, 0.0))
    steepest = float(np.abs(curve.slope(working + np.linspace(-0.5, 0.5, 11))).mean())
    steepest = max(steepest, abs(float(curve.slope(working))), 1.0)
    to_alpha = feedback_gain * steepest * units.swing / (detector_gain * units.drive)

    drive, detector = fit.drive.times(1 / drive_gain), fit.detector.times(1 / detector_gain)
    latency = max(1 + scales.lag + step_response.rise(drive.then(detector))[0], 1)
    drive = replace(drive, start=drive.start + 1 + scales.lag - latency)
    drive, detector = _causal(drive, detector, latency)
    feedback = fit.feedback.times(1 / (feedback_gain * steepest))
    delay = round(fit.delay + step_response.centre(feedback), 4)
    feedback = replace(feedback, start=feedback.start + fit.delay - math.floor(delay))

    def level_at_rest(index: int) -> float:
        run = fit.runs[index]
        return float(curve(phase + (run.rest + run.shift - muted) / units.drive))

    # With DC coupling, each run's shift is its gain times the echo at rest.
    alphas = np.array([run.gain * to_alpha for run in fit.runs])
    echoes = feedback.dc_gain * np.array([level_at_rest(n) for n in range(len(fit.runs))])
    shifts = np.array([run.shift / units.drive for run in fit.runs]) - alphas * echoes
    has_dc = feedback.high_pass == 1 and alphas.any()
    echo_offset = float(alphas @ shifts / (alphas @ alphas)) if has_dc else 0.0
    # Only the last run waited for as long as the coupling needs.
    last = fit.runs[-1]
    at_rest = np.average(fit.missed(last), weights=last.weights) / units.swing
    adc_offset = float(at_rest - detector.dc_gain * level_at_rest(-1))

    # With no attenuator, all runs have one gain.
    dialled = {0.0 if is_fixed else run.decibels: run.gain * to_alpha for run in closed}
    loop_gain, dial = dial_of(dialled)
    plant = Measured(
        rising=middles.get(1),
        falling=middles.get(-1),
        dial=dial,
        is_fixed=is_fixed,
        fitted=Responses(drive, feedback, detector, curve, echo_offset, adc_offset),
        is_sine=bool(is_sine),
    )
    return measured_bench(
        given,
        plant,
        latency=latency,
        delay=delay,
        dac_codes=scales.dac * units.drive,
        adc_codes=scales.adc * units.swing,
        high_pass=detector.high_pass,
        phase=phase,
        noise=noise / (scales.adc * units.swing),
        loop_gain=loop_gain,
    )


def _plain_units(slope: Slope, limit: float) -> Units:
    share = share_that_fits(slope.middle, slope.unit, limit)
    return Units(slope.middle, share * slope.unit, slope.level, share * slope.swing)


def _sine_units(x: Floats, levels: Floats, slope: Slope) -> Units | None:
    """If the curve about ``slope`` is a sine: from its rising quadrature nearest to ``x = 0``."""

    def fitted(radian: float, near: np.ndarray) -> Units:
        shapes = np.column_stack([np.sin(x / radian), np.cos(x / radian), np.ones(len(x))])[near]
        sine, cosine, middle = weights = np.linalg.lstsq(shapes, levels[near])[0].tolist()
        missed = float(np.std(levels[near] - shapes @ weights)) / slope.swing
        zero = -math.atan2(cosine, sine) * radian
        return Units(zero, radian, middle, math.hypot(sine, cosine), missed)

    # A slope that the DAC's limit cuts short has too small a unit, so the span is chosen twice.
    radian = slope.unit
    for _ in range(2):
        near, bounds = (
            np.abs(x - slope.middle) < _MAX_SPAN / 2 * radian,
            (0.6 * radian, 4 * radian),
        )
        least = minimize_scalar(lambda r, n: fitted(r, n).sine_misfit, bounds=bounds, args=(near,))
        radian = float(least.x)
    return (
        fitted(radian, near) if least.fun < _SINE and np.ptp(x[near]) > _MIN_SPAN * radian else None
    )


def _carried_on(curve: Curve, measured: Floats, reach: float) -> Curve:
    """A sine, carried on past the phases that were ``measured``, to all that the DAC can reach."""
    more = math.ceil((reach + 2 * math.pi) / curve.step)
    places = np.arange(-more, more + 1) * curve.step + math.remainder(curve.first, curve.step)
    inside = (places >= measured[0]) & (places <= measured[1])
    return Curve(places[0], curve.step, tuple(np.where(inside, curve(places), np.sin(places))))


def _causal(drive: Response, detector: Response, latency: int) -> tuple[Response, Response]:
    """Without any first taps that would make the ADC answer before the DAC has played."""
    paths = [drive, detector]
    while latency + paths[0].start + paths[1].start < 1:
        index = int(np.argmin([abs(p.taps[0]) if p.taps[1:] else math.inf for p in paths]))
        first, *rest = paths[index].taps
        taps = (first + rest[0], *rest[1:]) if rest else (first,)
        paths[index] = replace(paths[index], taps=taps, start=paths[index].start + 1)
    return paths[0], paths[1]
