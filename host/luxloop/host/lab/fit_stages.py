"""Grows a `LoopFit` from the small-signal response: the curve first, and then the feedback."""

import math
from dataclasses import dataclass, replace

import numpy as np

from luxloop.host.lab.loop_fit import EVERYTHING, PATHS, FitRecord, LoopFit
from luxloop.host.lab.recorder import Recording, state_rms
from luxloop.host.lab.small_signal import AFTER, BEFORE, Echo, unit_shape
from luxloop.physics.responses import Curve, Response

# In units of drive: the curve's knots, how far it is measured, and how far an echo may add to that.
_KNOT, REACH, _MARGIN = 0.2, 11.0, 1.4
_FIRST_REACH = 2.4
# A tap of 0 would be held there.
_SEED = 1e-9
# The share of the answer that dropping taps may cost.
_PRUNED_SHARE = 1.5e-3
# A recording cannot tell AC coupling from DC if it removes less of the mean than this in a sample.
_MIN_LEAK = 2e-5
_EDGE = 2 * BEFORE


@dataclass(frozen=True)
class Scales:
    """The fit's units: the DAC code at its zero, DAC and ADC codes a unit, and the answer's lag."""

    middle: float
    dac: float
    adc: float
    lag: int

    def run(self, recording: Recording, weight: float = 1.0, gain: float = 0.0) -> FitRecord:
        count = len(recording.answer) - max(self.lag, 0)
        heard = np.clip(np.arange(count) + self.lag, 0, None)
        weights = weight * ~recording.clipped[heard]
        weights[-_EDGE:] = 0
        drive, answer = recording.drive[:count] / self.dac, recording.answer[heard] / self.adc
        rest = (recording.stimulus.rest - self.middle) / self.dac
        return FitRecord(drive, answer, weights, rest, recording.stimulus.decibels, gain=gain)


def misfit(fit: LoopFit, run: FitRecord, noise: float = 0.0) -> float:
    """The share of a run's answer that the fit misses, as nodes see it, beyond the ``noise``."""
    missed = state_rms(fit.residual(run)) / run.weights.max()
    return math.sqrt(max(missed**2 - noise**2, 0)) / max(state_rms(run.answer), 1e-12)


def first_fit(direct: Response, echo: Echo | None, run: FitRecord, after: int) -> LoopFit:
    """To one run of moderate size. Which side of the curve a slow pole is on must be tried."""
    shape = unit_shape(direct)
    sign, leak = math.copysign(1, max(direct.taps, key=abs)), max(1 - shape.high_pass, _MIN_LEAK)
    shape = replace(shape, high_pass=1 - leak)
    delay = round(echo.delay) if echo else 4 * AFTER
    feedback = _windowed(shape, min(BEFORE, delay // 2), AFTER)
    drives = np.arange(-_FIRST_REACH, _FIRST_REACH + _KNOT / 2, _KNOT)
    curve = Curve(drives[0], _KNOT, tuple(sign * np.tanh(drives)))
    whole = _windowed(shape.times(1 / sum(shape.taps)), BEFORE, after)
    none = _windowed(Response(), BEFORE, after)

    def begun(taps_first: bool, pole_first: bool) -> LoopFit:
        drive, detector = (whole, none) if taps_first else (none, whole)
        drive = replace(drive, low_pass=shape.low_pass * pole_first, high_pass=1.0)
        detector = replace(detector, low_pass=shape.low_pass * (not pole_first), high_pass=1 - leak)
        return LoopFit(drive, feedback, detector, curve, delay, (run,)).refined(["curve"], 1)

    poles = (False, True) if shape.low_pass else (False,)
    starts = [begun(taps_first, pole_first) for taps_first in (True, False) for pole_first in poles]
    return min(starts, key=lambda fit: fit.squared_error).refined(EVERYTHING, 20)


def widened(fit: LoopFit, run: FitRecord) -> LoopFit:
    """With the curve carried on over all that ``run`` drives."""
    low, high = run.rest + run.drive.min() - _MARGIN, run.rest + run.drive.max() + _MARGIN
    drives = _KNOT * np.arange(math.floor(low / _KNOT), math.ceil(high / _KNOT) + 1)
    curve = Curve(drives[0], _KNOT, tuple(fit.curve(drives)))
    fit = replace(fit, curve=curve, runs=(*fit.runs, run)).refined(["curve"], 6)
    return fit.refined(["curve", "shift", "gain"], 3)


def closed(fit: LoopFit, run: FitRecord) -> LoopFit:
    """With the feedback fitted to ``run``. DC in the feedback may have moved its bias far."""
    shifts = (replace(run, shift=shift) for shift in np.linspace(-1.5, 1.5, 21).tolist())
    run = min(shifts, key=lambda each: fit.with_runs(each).squared_error)
    alone = fit.with_runs(fit.placed(run, "gain", steps=3))
    alone = alone.refined(["feedback", "shift"], 8, holds_first=False)
    return alone.with_runs(*fit.runs, *alone.runs)


def pruned(fit: LoopFit) -> LoopFit:
    """Without the taps that make no difference, which makes the twin quicker."""
    return plain(fit.thinned(_PRUNED_SHARE))


def plain(fit: LoopFit) -> LoopFit:
    """With DC coupling for any corner that is too low to tell from it, and no outer taps of 0."""

    def trimmed(path: Response) -> Response:
        start = path.start + int(np.flatnonzero(path.taps)[0])
        high_pass = path.high_pass if path.high_pass < 1 - _MIN_LEAK else 1.0
        return Response(tuple(np.trim_zeros(path.taps)), start, path.low_pass, high_pass)

    return replace(fit, **{name: trimmed(getattr(fit, name)) for name in PATHS})  # type: ignore[arg-type]


def _windowed(path: Response, before: int, after: int) -> Response:
    lags = np.arange(-before, after)
    taps = np.interp(lags, path.start + np.arange(len(path.taps)), path.taps, 0, 0)
    return replace(path, taps=tuple(taps + _SEED), start=-before)
