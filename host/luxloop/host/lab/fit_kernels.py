"""The recursive filters of `loop_fit`, compiled by Numba. Time runs along the first axis."""

import numpy as np
from numba import njit
from numpy.typing import NDArray

from luxloop.spec.arrays import Floats

Columns = NDArray[np.float32]
CurveTable = tuple[float, float, Floats]  # as `Curve.table` gives it
Poles = tuple[float, float]  # the low-pass and high-pass of a `Response`


@njit(cache=True)
def close_loop(
    drive: Floats, curve: CurveTable, rest: float, taps: Floats, lag: int, poles: Poles
) -> Floats:
    """Return the curve's input: ``drive``, plus the filtered echo of its level less ``rest``."""
    first, steps, table = curve
    low_pass, high_pass = poles
    total, line, smooth, mean = drive.copy(), np.zeros(len(drive)), 0.0, 0.0
    for n in range(len(drive)):
        for k in range(min(len(taps), n - lag + 1)):
            total[n] += taps[k] * line[n - lag - k]
        place = min(max((total[n] - first) * steps, 0.0), len(table) - 2.0)
        below = int(place)
        level = table[below] + (place - below) * (table[below + 1] - table[below]) - rest
        smooth = level + low_pass * (smooth - level)
        mean = smooth + high_pass * (mean - smooth)
        line[n] = smooth - mean
    return total


@njit(cache=True, fastmath=True)
def add_filtered(
    total: Columns, source: Columns, gains: Columns, taps: Columns, lag: int, poles: Poles
) -> None:
    """Add ``gains[n]`` times the filtered ``source`` to ``total[n]``, for many columns at once.

    If the two are one array, and ``lag`` is at least 1, that closes a loop around it.
    """
    low_pass, high_pass = poles
    count, width = source.shape
    line, echo = np.empty((count, width), np.float32), np.empty(width, np.float32)
    smooth, mean, entered = np.zeros(width), np.zeros(width), 0
    for n in range(count):
        while entered <= min(n - lag, count - 1):
            for j in range(width):
                # The small constant keeps a quiet column from decaying into slow denormal numbers.
                level = source[entered, j] + 1e-12
                smooth[j] = level + low_pass * (smooth[j] - level)
                mean[j] = smooth[j] + high_pass * (mean[j] - smooth[j])
                line[entered, j] = smooth[j] - mean[j] + 1e-12
            entered += 1
        echo[:] = 0
        for k in range(max(n - lag - count + 1, 0), min(len(taps), n - lag + 1)):
            tap = taps[k]
            if tap != 0:
                row = line[n - lag - k]
                for j in range(width):
                    echo[j] += tap * row[j]
        gain, out = gains[n], total[n]
        for j in range(width):
            out[j] += gain * echo[j]
