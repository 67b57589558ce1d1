"""The delay reservoir's equations, with one value a node."""

import math
from typing import Any

import numpy as np
from numba import njit

from luxloop.sim.compiled import fused, use_widest_vectors
from luxloop.spec.arrays import Floats

_PI_REMAINDER = math.sin(math.pi)  # what a double leaves out of pi
# Taylor's series to the 21st power is as good as a double over a quarter turn.
_SERIES = tuple((-1) ** n / math.factorial(2 * n + 1) for n in range(10, -1, -1))


@njit(cache=True, nogil=True)
def run_layers(
    frames: Floats, first: Floats, later: Floats, alphas: Floats, bias: float, delay: float
) -> Floats:
    """The states of all layers, side by side. Each layer drives the next, and starts from rest.

    ``s[t] = sin(bias + alpha * (s[t - delay] - rest) + drive[t])``, less ``rest = sin(bias)``. A
    fraction of a slot in ``delay`` mixes two neighbours. The masks, ``first`` and ``later``, have
    a column for each node, and include beta.
    """
    use_widest_vectors()
    count, nodes = len(frames), first.shape[1]
    whole, fraction, rest = int(delay), delay % 1, _sine(_folded(bias))
    states = np.empty((count, len(alphas), nodes))
    stream = np.zeros(whole + 1 + count * nodes)
    latest = stream[whole + 1 :].reshape(count, nodes)
    for layer, alpha in enumerate(alphas):
        drive = (np.dot(latest, later[layer - 1]) if layer else np.dot(frames, first)).reshape(-1)
        newer, older = alpha * (1 - fraction), alpha * fraction
        # No slot depends on another of the same round trip, so each of these loops vectorises.
        for start in range(0, len(drive), whole):
            trip = range(np.uintp(start), np.uintp(min(start + whole, len(drive))))
            for t in trip:
                echo = newer * stream[t + np.uintp(1)] + older * stream[t]
                drive[t] = _folded(bias + echo + drive[t])
            for t in trip:
                stream[t + np.uintp(whole + 1)] = _sine(drive[t]) - rest
        for frame in range(count):
            for node in range(nodes):
                states[frame, layer, node] = latest[frame, node]
    return states.reshape(count, len(alphas) * nodes)


@njit(inline="always")
def _folded(angle: float) -> Any:
    """The angle within a quarter turn of zero that has the same sine."""
    halves = np.rint(angle * (1 / math.pi))
    x = fused(-halves, _PI_REMAINDER, fused(-halves, math.pi, angle))
    # An angle too large to place must still have a sine between -1 and 1.
    x = min(max(x, -1.6), 1.6)
    return x if halves == 2 * np.rint(halves / 2) else -x


@njit(nogil=True)
def _sine(x: float) -> Any:
    total = 0.0
    for coefficient in _SERIES:
        total = fused(total, x * x, coefficient)
    return x * total
