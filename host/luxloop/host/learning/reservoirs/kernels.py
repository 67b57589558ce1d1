"""Input masks whose rows are short random filters, each at one of the taps' spacings.

A node then averages a sine of one filter's output, which tells how often a shape occurs. The idea
is that of ROCKET (Dempster, Petitjean and Webb, 2020).
"""

from collections.abc import Sequence

import numpy as np

from luxloop.host.learning.inputs.taps import InputTaps
from luxloop.spec.arrays import Floats

_MIN_WEIGHTS, _MAX_CHANNELS = 3, 4
_ZERO_SUM_SHARE = 0.7  # of the filters, which are then blind to the level
# Of a node's drive at a beta of 1: the range of its rms, and its peak on the training data.
_RMS, _PEAK = (0.5, 2.0), 3.5
# A higher gain would amplify little but the rounding of the input.
_MAX_GAIN = 10.0
_SAMPLE_FRAMES = 100_000


def draw_kernels(taps: InputTaps, nodes: int, channels: int, seed: int) -> Floats:
    """A mask whose rows have a norm of 1."""
    random, mask = np.random.default_rng([seed, 0]), np.zeros((nodes, len(taps.lags), channels))
    for row in mask:
        length = random.integers(min(_MIN_WEIGHTS, taps.count), taps.count + 1)
        places = np.searchsorted(taps.lags, np.arange(length) * random.choice(taps.spacings))
        count = int((min(channels, _MAX_CHANNELS) + 1) ** random.random())
        weights = random.normal(size=(length, count))
        if random.random() < _ZERO_SUM_SHARE and length > 1:
            weights -= weights.mean(axis=0)
        chosen = random.choice(channels, count, replace=False)
        row[np.ix_(places, chosen)] = weights / np.linalg.norm(weights)
    return mask.reshape(nodes, -1)


def scale_kernels(mask: Floats, taps: InputTaps, inputs: Sequence[Floats], seed: int) -> Floats:
    """``mask``, with each row scaled so that ``inputs`` drive its node well into the curve.

    Smooth data hardly moves a short filter, and would leave its node linear.
    """
    sample = inputs[:: -(-sum(map(len, inputs)) // _SAMPLE_FRAMES)]
    weights, power, peak, count = mask.T.astype(np.float32), np.zeros(()), np.zeros(()), 0
    for frames in sample:
        drive = taps.apply(frames[:_SAMPLE_FRAMES])[:, : len(weights)] @ weights
        power, count = power + np.einsum("fn,fn->n", drive, drive), count + len(drive)
        peak = np.maximum(peak, np.abs(drive).max(axis=0))
    low, high = np.log(_RMS)
    wanted = np.exp(np.random.default_rng([seed, 0, 2]).uniform(low, high, len(mask)))
    losses = np.maximum(np.sqrt(power / count) / wanted, peak / _PEAK)
    # Three digits, so that another processor's rounding draws the same mask.
    gains = np.array([float(f"{1 / max(each, 1 / _MAX_GAIN):.3g}") for each in losses])
    return np.asarray(mask * gains[:, None])
