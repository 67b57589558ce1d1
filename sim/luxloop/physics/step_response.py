"""Timing of a small-signal response: centroid, rise time and arrival time."""

import math

import numpy as np

from luxloop.physics.responses import Response
from luxloop.spec.arrays import Floats, Indices

# The rise time is measured between these fractions of the step's height.
_RISE_START, _RISE_END = 0.15, 0.9
# Samples past its onset within which the peak of a response is sought.
ARRIVAL_REACH = 16


def centre(response: Response) -> float:
    """Return the centroid of the taps' main lobe, in samples. Reflections do not move it."""
    taps, lobe = _main_lobe(response.taps)
    return response.start + float(np.average(lobe, weights=taps[lobe]))


def rise(response: Response) -> tuple[int, int]:
    """Return the onset of the taps' step response and its rise time, both in samples."""
    taps, lobe = _main_lobe(response.taps)
    step = np.cumsum(taps[lobe]) / taps[lobe].sum()
    begun, risen = int(np.argmax(step >= _RISE_START)), int(np.argmax(step >= _RISE_END))
    return response.start + int(lobe[begun]), risen - begun


def arrival(impulse: Floats) -> float:
    """Return when an impulse response first reaches half peak; ``n`` for a lone tap at ``n``."""
    height = np.append(0, impulse / impulse[np.abs(impulse).argmax()])
    after = int(np.argmax(height >= 0.5))
    return after - 0.5 - float((height[after] - 0.5) / (height[after] - height[after - 1]))


def arrival_of(response: Response) -> float:
    """Return the `arrival` of a response, searching `ARRIVAL_REACH` samples past its centre."""
    count = max(math.ceil(centre(response)) - response.start, 0) + ARRIVAL_REACH
    impulse = response.apply_poles(np.pad(response.taps, (0, count)))[:count]
    return response.start + arrival(impulse)


def _main_lobe(taps: tuple[float, ...]) -> tuple[Floats, Indices]:
    """Return the taps normalised to a peak of 1, and the indices around it that exceed 2 %."""
    peak = int(np.abs(taps).argmax())
    normalised = np.divide(taps, taps[peak])
    low = np.flatnonzero(np.pad(normalised, 1) < 0.02) - 1
    return normalised, np.arange(low[low < peak][-1] + 1, low[low > peak][0])
