"""Linear filters with one value a node's slot, and the compiled loops that run them."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numba import njit

from luxloop.spec.arrays import Floats, Indices

_NEGLIGIBLE = 5e-4  # of a filter's largest weight


class Filter(NamedTuple):
    """``y[t] = pole * y[t - 1] + sum(weights[k] * x[t - start - k])``, from a past of zeros."""

    weights: Floats
    start: int = 0
    pole: float = 0.0

    @classmethod
    def of(cls, pulse_response: Floats, start: int, pole: float) -> "Filter":
        """The one whose response to a pulse begins so at ``start``, then decays by ``pole``."""
        weights = pulse_response - pole * np.r_[0, pulse_response[:-1]]
        first, last = np.flatnonzero(np.abs(weights) >= _NEGLIGIBLE * np.abs(weights).max())[
            [0, -1]
        ]
        kept = weights[first : last + 1].copy()
        # The pole would add up what was cut off, and AC coupling would then pass a constant.
        kept[-1] += weights.sum() - kept.sum()
        return cls(kept, start + int(first), pole)

    @property
    def dc_gain(self) -> float:
        return float(self.weights.sum() / (1 - self.pole))

    def apply(self, x: Floats, bounds: Indices) -> Floats:
        """Each sequence ``x[bounds[n]:bounds[n + 1]]`` on its own."""
        return _filter(x, bounds, *self)

    def transposed(self, by_y: Floats, bounds: Indices) -> Floats:
        """From a gradient with respect to the output, that with respect to the input."""
        # A convolution's transpose is the same one, with time reversed.
        return self.apply(by_y[::-1].copy(), bounds[-1] - bounds[::-1])[::-1]


class Spline(NamedTuple):
    """A curve as cubic pieces of equal ``step`` from ``first``; flat beyond them."""

    pieces: Floats
    first: float
    step: float

    @classmethod
    def of(cls, curve: Callable[[Floats], Floats], reach: float) -> "Spline":
        from scipy.interpolate import CubicSpline

        drives, step = np.linspace(-reach, reach, 8193, retstep=True)
        return cls(CubicSpline(drives, curve(drives)).c.T.copy(), -reach, float(step))


@njit(cache=True, nogil=True, inline="always")
def level_and_slope(spline: Any, drive: float) -> tuple[float, float]:
    pieces, first, step = spline
    place = (drive - first) * (1 / step)
    inside = min(max(place, 0.0), len(pieces) - 1e-9)
    piece = np.uintp(inside)
    x, a, b, c = (inside - piece) * step, pieces[piece, 0], pieces[piece, 1], pieces[piece, 2]
    slope = (3 * a * x + 2 * b) * x + c if inside == place else 0.0
    return ((a * x + b) * x + c) * x + pieces[piece, 3], slope


@njit(cache=True, nogil=True)
def run_loop(
    drive: Floats, bounds: Indices, spline: Any, rest: float, gain: float, echo: Any
) -> tuple[Floats, Floats, Floats]:
    """The curve's level, its slope and the echo, where ``level = curve(drive + gain * echo)``.

    All are deviations from the rest at the drive ``rest``.
    """
    weights, start, pole = echo
    levels, slopes, echoes = np.empty_like(drive), np.empty_like(drive), np.empty_like(drive)
    resting = level_and_slope(spline, rest)[0]
    for sequence in range(len(bounds) - 1):
        first, total = bounds[sequence], 0.0
        for t in range(first, bounds[sequence + 1]):
            fresh = 0.0
            for k in range(min(len(weights), t - start - first + 1)):
                fresh += weights[k] * levels[np.uintp(t - start - k)]
            echoes[t] = total = pole * total + fresh
            level, slopes[t] = level_and_slope(spline, rest + drive[t] + gain * total)
            levels[t] = level - resting
    return levels, slopes, echoes


@njit(cache=True, nogil=True)
def run_loop_backward(
    by_level: Floats, slopes: Floats, bounds: Indices, gain: float, echo: Any
) -> Floats:
    """From a gradient with respect to the levels of `run_loop`, that with respect to its drive."""
    weights, start, pole = echo
    by_drive = np.empty_like(slopes)
    for sequence in range(len(bounds) - 1):
        end, total = bounds[sequence + 1], 0.0
        for t in range(end - 1, bounds[sequence] - 1, -1):
            fresh = 0.0
            for k in range(min(len(weights), end - t - start)):
                fresh += weights[k] * by_drive[np.uintp(t + start + k)]
            total = pole * total + fresh
            by_drive[t] = slopes[t] * (by_level[t] + gain * total)
    return by_drive


@njit(cache=True, nogil=True)
def _filter(x: Floats, bounds: Indices, weights: Floats, start: int, pole: float) -> Floats:
    y = np.empty_like(x)
    for sequence in range(len(bounds) - 1):
        first, end, total = bounds[sequence], bounds[sequence + 1], 0.0
        for t in range(first + min(start, 0), end):
            fresh = 0.0
            for k in range(max(t - start - end + 1, 0), min(len(weights), t - start - first + 1)):
                fresh += weights[k] * x[np.uintp(t - start - k)]
            y[max(t, first)] = total = pole * total + fresh
    return y
