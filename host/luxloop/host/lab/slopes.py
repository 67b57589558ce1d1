"""Finds a slope of the static curve to work on, and how wide it is."""

import math
from contextlib import suppress
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.integrate import cumulative_trapezoid

from luxloop.driver.monitoring.latency import dither_response, triangle
from luxloop.host.lab.recorder import Recorder
from luxloop.spec.arrays import Floats
from luxloop.spec.errors import NoLightError

# The dither's share of the DAC's limit, and its hold. Each is tried if the last was too faint.
_DITHERS = ((0.01, 4), (0.05, 8), (0.2, 16))
_STRETCHES = 256
_CLEAR = 6  # times the noise, for the steepest slope
# The sweep slows down near code 0, so that it resolves a V-pi that is tiny beside the DAC's range.
_WARP = 3.0
# A slope is worth working on if it rises by this share of the most that any does.
_WHOLE = 0.85


class Slope(NamedTuple):
    """A stretch on which the curve only rises or only falls.

    Attributes
    ----------
    middle, level : the drive and the curve where that is half-way.
    swing : half of the rise.
    unit : the drive that would give ``swing`` at the middle's steepness; for a sine, a radian.
    """

    middle: float
    level: float
    swing: float
    unit: float


def share_that_fits(middle: float, unit: float, limit: float, units: float = 3.0) -> float:
    """By how much to shrink ``unit``, so that a drive of ``units`` stays within the DAC's limit."""
    return min(max(limit - abs(middle), limit / 4) / (units * unit), 1)


class Survey(NamedTuple):
    """A slope in DAC codes, and roughly by how many samples the answer lags."""

    middle: float
    unit: float
    lag: int


def nearest_slopes(drives: Floats, steepness: Floats, levels: Floats) -> dict[int, Slope]:
    """For the signs 1 and -1, the slope nearest to a drive of 0, if there is a good one."""
    signs = np.sign(steepness)
    edges = [0, *(np.flatnonzero(np.diff(signs)) + 1), len(drives)]
    runs = [slice(start, end) for start, end in pairwise(edges) if end - start > 1]
    most = max((np.ptp(levels[run]) for run in runs), default=0)
    found: dict[int, Slope] = {}
    for run in runs:
        if (rise := float(np.ptp(levels[run]))) >= _WHOLE * most > 0:
            sign, level = int(signs[run][0]), float(levels[run].min() + rise / 2)
            middle = float(np.interp(sign * level, sign * levels[run], drives[run]))
            unit = rise / 2 / abs(float(np.interp(middle, drives, steepness)))
            if sign not in found or abs(middle) < abs(found[sign].middle):
                found[sign] = Slope(middle, level, rise / 2, unit)
    return found


def survey(recorder: Recorder) -> Survey:
    """A small dither, first at code 0, and then on a slow sweep up to the DAC's limit."""
    *faint, strongest = _DITHERS
    for share, hold in faint:
        with suppress(NoLightError):
            return _survey(recorder, share, hold, _CLEAR)
    return _survey(recorder, *strongest, 0)


def _survey(recorder: Recorder, share: float, hold: int, clear: float) -> Survey:
    count, size = recorder.longest, max(share * recorder.limit, 1)
    dither = recorder.random.choice([-1.0, 1.0], count).repeat(hold)[:count]
    sweep = np.sinh(_WARP * triangle(count)) / math.sinh(_WARP) * (recorder.limit - size)
    drives = size * dither[: count // 16], sweep + size * dither
    gentle, swept = recorder.record([recorder.stimulus(0, each, math.inf) for each in drives])
    stretches = min(_STRETCHES, count // (8 * hold))
    try:
        found = dither_response(dither, swept.answer, hold=hold, stretches=stretches)
    except NoLightError:
        gentle.check_clipping()
        raise
    # The sweep passes each drive twice, and the last stretches' answers come too late.
    length = count // stretches
    heard = (count - found.lag) // length
    places = sweep[: heard * length].reshape(heard, length).mean(axis=1)
    order = np.argsort(places)
    places = places[order]
    steepness = np.convolve(np.pad(found.slopes[order], 2, "edge"), [1, 2, 2, 2, 1], "valid") / 8
    steepness[np.abs(steepness) < found.error / 4] = 0
    slopes = nearest_slopes(places, steepness, cumulative_trapezoid(steepness, places, initial=0))
    if not slopes or np.abs(steepness).max() < clear * found.error / 2:
        raise NoLightError("the detector's answer is lost in its noise: check laser and fibres")
    nearest = min(slopes.values(), key=lambda slope: abs(slope.middle))
    share = share_that_fits(nearest.middle, nearest.unit, recorder.limit, 1.5)
    return Survey(nearest.middle, share * nearest.unit, found.lag)
