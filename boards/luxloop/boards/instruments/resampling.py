"""Polyphase resampling of an oscilloscope's trace onto the generator's clock.

Kernels are tabulated against time in generator samples. ``ratio`` is the number of the trace's
samples to one of those.
"""

import math
from functools import lru_cache

import numpy as np
from numba import njit

from luxloop.spec.arrays import Floats

_STEPS = 256  # of a kernel, in a generator sample
_REACH = 5
_TIMES = np.linspace(-_REACH, _REACH, 2 * _REACH * _STEPS + 1)
# In cycles a generator sample. It is past 0.5, so that all that the generator can play is kept.
_CUTOFF = 0.65
_SMOOTHING = 0.8


@lru_cache(maxsize=16)
def averaging_taps(ratio: float, samples: int) -> Floats:
    """Return a polyphase filter for the mean of ``samples`` band-limited generator samples."""
    one = np.sinc(2 * min(_CUTOFF, ratio / 2) * _TIMES) * np.kaiser(len(_TIMES), 6.0)
    kernel = np.zeros(len(one) + (samples - 1) * _STEPS)
    for shift in range(0, samples * _STEPS, _STEPS):
        kernel[shift : shift + len(one)] += one
    return _polyphase(kernel, ratio)


@lru_cache(maxsize=16)
def smoothing_taps(ratio: float) -> Floats:
    """Return a polyphase Gaussian filter, which times an edge without ringing."""
    return _polyphase(np.exp(-0.5 * (_TIMES[_STEPS:-_STEPS] / _SMOOTHING) ** 2), ratio)


def _polyphase(kernel: Floats, ratio: float) -> Floats:
    """Split a kernel into a row of taps for each fractional delay. Each row sums to 1."""
    times = (np.arange(len(kernel)) - len(kernel) // 2) / _STEPS
    half = math.ceil(times[-1] * ratio)
    fractions = np.linspace(0, 1, math.ceil(_STEPS / ratio) + 1)[:, None]
    taps = np.interp((np.arange(1 - half, half + 1) - fractions) / ratio, times, kernel, 0, 0)
    return np.array(taps / taps.sum(axis=1, keepdims=True))


@njit(cache=True, nogil=True, fastmath=True)
def resample(trace: Floats, taps: Floats, start: float, step: float, count: int) -> Floats:
    """Filter and sample the trace at ``start + n * step``. Past its ends, values repeat."""
    values, (rows, width) = np.empty(count), taps.shape
    for n in range(count):
        place = min(max(start + n * step + 1 - width // 2, 0.0), len(trace) - width)
        first = int(place)
        row, window = taps[int((place - first) * (rows - 1) + 0.5)], trace[first : first + width]
        total = 0.0
        for k in range(len(window)):
            total += row[k] * window[k]
        values[n] = total
    return values
