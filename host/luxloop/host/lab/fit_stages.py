"""The stages that build up a `LoopFit`: small-signal response, static curve, then feedback."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from luxloop.host.lab.loop_fit import ALL_PARAMETERS, FitRun, LoopFit
from luxloop.host.lab.recorder import Recording
from luxloop.host.lab.small_signal import TAPS_AFTER, TAPS_BEFORE, Echo, normalise, peak_sign
from luxloop.physics.responses import Curve, Response

# In units of drive: the knots' spacing, the first curve's half-width, and room for an echo.
_KNOT_STEP, _INITIAL_REACH, _ECHO_MARGIN = 0.2, 2.4, 1.4
# Added to initial taps, since the fit holds a tap of exactly 0 fixed.
_TINY_TAP = 1e-9
# A recording cannot tell AC coupling from DC if it removes less of the mean than this in a sample.
_MIN_LEAK = 2e-5


class Scales(NamedTuple):
    """The fit's units: the DAC code at its zero, DAC and ADC codes per unit, the output's lag."""

    middle: float
    dac: float
    adc: float
    lag: int

    def to_run(self, recording: Recording, *, weight: float = 1.0, gain: float) -> FitRun:
        """Align a recording's output with its drive, and scale both to these units."""
        count = len(recording.output) - max(self.lag, 0)
        aligned = np.clip(np.arange(count) + self.lag, 0, None)
        weights = weight * ~recording.clipped[aligned]
        weights[-2 * TAPS_BEFORE :] = 0
        drive, output = recording.drive[:count] / self.dac, recording.output[aligned] / self.adc
        rest = (recording.stimulus.rest - self.middle) / self.dac
        return FitRun(drive, output, weights, rest, recording.stimulus.decibels, gain=gain)


def initial_fit(direct: Response, echo: Echo | None, run: FitRun, taps_after: int) -> LoopFit:
    """Fit one run of moderate amplitude, trying the taps and slow pole each side of the curve."""
    shape = normalise(direct)
    shape = replace(shape, high_pass=1 - max(1 - shape.high_pass, _MIN_LEAK))
    delay = round(echo.delay) if echo else 4 * TAPS_AFTER
    feedback = _window(shape, min(TAPS_BEFORE, delay // 2), TAPS_AFTER)
    drives = np.arange(-_INITIAL_REACH, _INITIAL_REACH + _KNOT_STEP / 2, _KNOT_STEP)
    curve = Curve(drives[0], _KNOT_STEP, tuple(peak_sign(direct) * np.tanh(drives)))
    whole = _window(shape.times(1 / sum(shape.taps)), TAPS_BEFORE, taps_after)
    impulse = _window(Response(), TAPS_BEFORE, taps_after)

    starts = []
    for drive, detector in ((whole, impulse), (impulse, whole)):
        for pole in (0.0, shape.low_pass) if shape.low_pass else (0.0,):
            before = replace(drive, low_pass=pole, high_pass=1.0)
            after = replace(detector, low_pass=shape.low_pass - pole, high_pass=shape.high_pass)
            start = LoopFit(before, feedback, after, curve, delay, (run,))
            starts.append(start.refine(["curve"], 1))
    return min(starts, key=lambda fit: fit.squared_error).refine(ALL_PARAMETERS, 20)


def extend_curve(fit: LoopFit, run: FitRun) -> LoopFit:
    """Add ``run`` to the fit, and extend the curve over the whole range that it drives."""
    low = math.floor((run.rest + run.drive.min() - _ECHO_MARGIN) / _KNOT_STEP)
    high = math.ceil((run.rest + run.drive.max() + _ECHO_MARGIN) / _KNOT_STEP)
    drives = _KNOT_STEP * np.arange(low, high + 1)
    curve = Curve(drives[0], _KNOT_STEP, tuple(fit.curve(drives)))
    fit = replace(fit, curve=curve, runs=(*fit.runs, run)).refine(["curve"], 6)
    return fit.refine(["curve", "shift", "gain"], 3)


def fit_feedback(fit: LoopFit, run: FitRun) -> LoopFit:
    """Add a closed-loop run and fit the feedback to it. DC feedback may have moved its bias far."""
    shifted = (replace(run, shift=shift) for shift in np.linspace(-1.5, 1.5, 21).tolist())
    run = min(shifted, key=lambda each: fit.with_runs(each).squared_error)
    alone = fit.with_runs(fit.fit_run(run, "gain", steps=3))
    alone = alone.refine(["feedback", "shift"], 8, fix_first_shift=False)
    return alone.with_runs(*fit.runs, *alone.runs)


def simplify(fit: LoopFit) -> LoopFit:
    """Trim outer taps of 0, and make DC coupling of any corner that is too low to tell from it."""

    def trim(path: Response) -> Response:
        start = path.start + int(np.flatnonzero(path.taps)[0])
        high_pass = path.high_pass if path.high_pass < 1 - _MIN_LEAK else 1.0
        return Response(tuple(np.trim_zeros(path.taps)), start, path.low_pass, high_pass)

    drive, feedback, detector = map(trim, fit.paths)
    return replace(fit, drive=drive, feedback=feedback, detector=detector)


def _window(path: Response, before: int, after: int) -> Response:
    """Cut or pad the taps to the lags from ``-before`` up to ``after``."""
    lags = np.arange(-before, after)
    taps = np.interp(lags, path.start + np.arange(len(path.taps)), path.taps, 0, 0)
    return replace(path, taps=tuple(taps + _TINY_TAP), start=-before)
