"""The delay reservoir's equation, with one value a node."""

import math

import numpy as np
from numba import njit

from luxloop.spec.arrays import Floats


@njit(cache=True, nogil=True)
def circulate(drive: Floats, alpha: float, bias: float, delay: float) -> Floats:
    """``s[t] = sin(bias + alpha * (s[t - delay] - rest) + drive[t])``, less ``rest = sin(bias)``.

    It starts from rest. A fraction of a slot in ``delay`` mixes two neighbours.
    """
    whole, fraction, rest = int(delay), delay % 1, math.sin(bias)
    stream = np.zeros(whole + 1 + len(drive))
    for t in range(len(drive)):
        echo = (1 - fraction) * stream[t + 1] + fraction * stream[t]
        stream[whole + 1 + t] = math.sin(bias + alpha * echo + drive[t]) - rest
    return stream[whole + 1 :]
