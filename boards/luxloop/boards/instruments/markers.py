"""The patterns in a waveform by which its trace is aligned.

A marker is a row of chips, each at the loop's resting drive, a step above it or a step below. Any
static curve turns three levels into a sum of the chips and their squares, so a marker can be read
at any operating point, even at a turning point of the curve. Its first part is the same in every
shot, and gives the timing and the gain. The rest names the shot.
"""

import hashlib
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.signal import fftconvolve, find_peaks, lfilter

from luxloop.boards.instruments.resampling import resample, smoothing
from luxloop.spec.arrays import Floats

# An odd length falls on several phases of an oscilloscope at 1.5 or 2.5 times the rate.
CHIP = 5  # samples
_SYNC_CHIPS, _NAME_CHIPS = 320, 192
LENGTH = CHIP * (_SYNC_CHIPS + _NAME_CHIPS)

_FINE = 4  # points of a pulse response in a sample
_EARLY, _LATE = 2, 6  # chips by which an answer may lead or follow
_TAILS = (6, 24, 96)  # time constants, in chips, that stand for the answer after that
_BLOCK = 16  # chips to each side whose misfit sets a chip's weight
_SEARCHED = 1 << 15  # samples at a time
# The least share of a trace's variance that each part of a marker explains.
_MIN_MATCH = 0.12


def _chips(text: str, count: int) -> Floats:
    """From a hash, which unlike a random generator gives the same in every release."""
    return np.frombuffer(hashlib.shake_128(text.encode()).digest(count), np.uint8) % 3 - 1.0


_SYNC = _chips("luxloop marker", _SYNC_CHIPS)


def marker(name: str) -> Floats:
    """A level of -1, 0 or 1 for each sample."""
    return np.concatenate([_SYNC, _chips(name, _NAME_CHIPS)]).repeat(CHIP)


class Sighting(NamedTuple):
    """A likely marker.

    Attributes
    ----------
    place : of its start in the trace, within a few generator samples.
    strength, match : the variance that it explains, and that as a share of the trace's.
    name : the steps of the trace from chip to chip, where the name is.
    """

    place: float
    strength: float
    match: float
    name: Floats

    def is_named(self, name: str) -> bool:
        explained = _steps(_chips(name, _NAME_CHIPS)) @ self.name
        return bool(explained @ explained > _MIN_MATCH * (self.name @ self.name))


class Answer(NamedTuple):
    """How the loop answered a marker.

    Attributes
    ----------
    edge : the place in the trace at which the answer to its first chip has half risen.
    size : the rms of the answer that follows the chips.
    shares : a unit vector: the parts that follow the chips and their squares, at the peak.
    level : the mean of the trace.
    """

    edge: float
    size: float
    shares: Floats
    level: float


def _steps(chips: Floats) -> Floats:
    """The changes of the chips and of their squares, as unit vectors. Hum and tails drop out."""
    steps = np.diff([chips, chips**2])
    return np.array(steps / np.linalg.norm(steps, axis=1, keepdims=True))


def sightings(trace: Floats, ratio: float, first: float, last: float) -> Iterator[Sighting]:
    """The likely markers that start between two places in the trace, in order of time."""
    templates = _steps(_SYNC)[:, ::-1, None]
    first, last = max(first, 0), min(last, len(trace) - ratio * LENGTH)
    for start in np.arange(first, last, ratio * _SEARCHED):
        # A peak needs a neighbour on each side, so the stretches overlap.
        start -= ratio * CHIP
        starts = int(min((last - start) / ratio, _SEARCHED)) // CHIP + 3
        chips = starts + LENGTH // CHIP - 1
        smooth = resample(trace, smoothing(ratio), start, ratio, CHIP * chips)
        steps = np.diff(smooth.reshape(chips, CHIP), axis=0)
        synced = steps[: starts + _SYNC_CHIPS - 2]
        strength = (fftconvolve(synced[None], templates, "valid", axes=1) ** 2).sum(axis=0).ravel()
        running = np.cumsum(np.pad(synced**2, ((1, 0), (0, 0))), axis=0)
        energy = (running[_SYNC_CHIPS - 1 :] - running[:starts]).ravel()
        # The floor keeps rounding errors in a silent stretch from counting.
        match = strength / (energy + 1e-6 * energy.max() + np.finfo(float).tiny)
        for peak in find_peaks(strength * (match > _MIN_MATCH), distance=_SYNC_CHIPS)[0]:
            row, phase = divmod(peak, CHIP)
            name = steps[row + _SYNC_CHIPS :, phase][: _NAME_CHIPS - 1]
            place = start + ratio * (peak - CHIP // 2)
            yield Sighting(place, strength[peak], match[peak], name)


@cache
def _design() -> Floats:
    """For each chip: its neighbours and their squares, their slow tails, and a constant."""
    rows, lags, tails = _SYNC_CHIPS - _EARLY, [], []
    for chips in (_SYNC / _SYNC.std(), _SYNC**2 / (_SYNC**2).std()):
        padded = np.pad(chips, (_LATE + 1, 0))
        lags += [padded[_LATE + 1 - lag :][:rows] for lag in range(-_EARLY, _LATE + 1)]
        tails += [lfilter([1 / time], [1, 1 / time - 1], padded[:rows]) for time in _TAILS]
    return np.column_stack([*lags, *tails, np.ones(rows)])


def measure(trace: Floats, ratio: float, place: float, step: float) -> Answer:
    """Fit the pulse response of the marker near ``place``. ``step`` is ``ratio``, more exactly."""
    design, points, lags = _design(), CHIP * _FINE, _EARLY + _LATE + 1
    smooth = resample(trace, smoothing(ratio), place, step / _FINE, len(design) * points)
    level = smooth.mean()
    smooth, weights = (smooth - level).reshape(-1, points), np.ones((len(design), 1))
    # Once the marker's own echo arrives, it is noise. So stretches that fit badly count for less.
    for _ in range(3):
        fitted = np.linalg.lstsq(design * weights, smooth * weights)[0]
        errors = ((design @ fitted - smooth) ** 2).mean(axis=1) + 1e-3 * smooth.var()
        nearby = np.convolve(np.pad(errors, _BLOCK, "edge"), np.ones(2 * _BLOCK + 1), "valid")
        weights[:, 0] = nearby**-0.5
    responses = fitted[: 2 * lags].reshape(2, -1)
    peak = int((responses**2).sum(axis=0).argmax())
    shares = responses[:, peak] / np.linalg.norm(responses[:, peak])
    pulse = shares @ responses
    below = np.flatnonzero(pulse[:peak] < pulse[peak] / 2).max(initial=0)
    crossing = np.interp(pulse[peak] / 2, pulse[below : below + 2], [below, below + 1])
    edge = place + step * (crossing / _FINE - _EARLY * CHIP)
    return Answer(float(edge), float(np.sqrt((responses**2).sum() / points)), shares, float(level))
