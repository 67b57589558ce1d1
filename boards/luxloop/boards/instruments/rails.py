"""Finds the samples at which an oscilloscope clipped, with no knowledge of its range."""

import numpy as np

from luxloop.spec.arrays import Floats, Indices

_FEWEST = 20
_NEAR = 0.1  # of the trace's span
_LEVELS = 8
# Noise of this many steps of the converter spreads even a flat top over several codes.
_DITHER = 0.25


def at_rails(trace: Floats, noise: float) -> tuple[Indices, Indices]:
    """The samples that surely clipped; and those that did, unless the drive was flat there.

    Clipping piles samples up on the highest or the lowest value. So does a flat top of the loop's
    own signal, if ``noise``, the rms at rest, is too weak to spread it.
    """
    low, high = trace.min(), trace.max()
    sure, likely = [np.empty(0, np.intp)], [np.empty(0, np.intp)]
    for rail, inward in ((low, 1), (high, -1)):
        if len(piled := np.flatnonzero(trace == rail)) < _FEWEST:
            continue
        levels, counts = _levels(trace, rail, inward * _NEAR * (high - low))
        if 1 < len(levels) <= _LEVELS:  # a coarse trace
            levels, counts = _levels(trace, rail, (_LEVELS + 0.5) * (levels[1] - rail))
        inner = np.pad(counts[1:], (0, _LEVELS))[:_LEVELS]
        if len(levels) > 1 and noise > _DITHER * (step := np.abs(np.diff(levels)).min()):
            # Weak noise may be weaker still in the dark, and a bare sine's last level holds up to
            # 2.4 times the samples of the next.
            most = 1.5 if noise > step else 3
            sure += [piled] * bool(len(piled) > most * inner[:2].max() + _FEWEST)
        # On the way to a flat top, each level holds more samples than the one before.
        elif len(piled) > 4 * inner[:2].max() and inner[:2].sum() < 2 * inner[-2:].sum() + _FEWEST:
            likely.append(piled)
    return np.concatenate(sure), np.concatenate(likely)


def _levels(trace: Floats, rail: float, reach: float) -> tuple[Floats, Indices]:
    """The values from ``rail`` to ``rail + reach``, in that order, and how often each comes."""
    near = trace[trace < rail + reach] if reach > 0 else trace[trace > rail + reach]
    levels, counts = np.unique(near, return_counts=True)
    return (levels, counts) if reach > 0 else (levels[::-1], counts[::-1])
