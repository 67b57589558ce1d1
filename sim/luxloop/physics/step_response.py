"""What a small-signal response says of when to sample."""

import math

import numpy as np

from luxloop.physics.responses import Response
from luxloop.spec.arrays import Floats

# Shares of its height between which a step counts as rising.
_BEGUN, _RISEN = 0.15, 0.9
# Samples past its onset within which the peak of a response is sought.
ARRIVAL_REACH = 16


def centre(response: Response) -> float:
    """The centroid of the main lobe of its taps, in samples. Reflections do not move it."""
    taps, lobe = _main_lobe(response.taps)
    return response.start + float(np.average(lobe, weights=taps[lobe]))


def rise(response: Response) -> tuple[int, int]:
    """The sample at which its taps' step begins, and how many it then takes to rise."""
    taps, lobe = _main_lobe(response.taps)
    step = np.cumsum(taps[lobe]) / taps[lobe].sum()
    begun, risen = int(np.argmax(step >= _BEGUN)), int(np.argmax(step >= _RISEN))
    return response.start + int(lobe[begun]), risen - begun


def arrival(impulse: Floats) -> float:
    """Where an impulse response first reaches half of its peak; ``n`` for a lone tap at ``n``."""
    height = np.append(0, impulse / impulse[np.abs(impulse).argmax()])
    after = int(np.argmax(height >= 0.5))
    return after - 0.5 - float((height[after] - 0.5) / (height[after] - height[after - 1]))


def arrival_of(response: Response) -> float:
    """`arrival`, as a measurement that looks no further than `ARRIVAL_REACH` finds it."""
    count = max(math.ceil(centre(response)) - response.start, 0) + ARRIVAL_REACH
    impulse = response.through_poles(np.pad(response.taps, (0, count)))[:count]
    return response.start + arrival(impulse)


def _main_lobe(taps: tuple[float, ...]) -> tuple[Floats, np.ndarray]:
    """The taps, turned so that their peak is 1, and the places around it that stand above 2 %."""
    peak = int(np.abs(taps).argmax())
    turned = np.divide(taps, taps[peak])
    low = np.flatnonzero(np.pad(turned, 1) < 0.02) - 1
    return turned, np.arange(low[low < peak][-1] + 1, low[low > peak][0])
