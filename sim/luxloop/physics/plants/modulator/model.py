"""The modulator's model. Its parameters are values of the `Bench` itself."""

import math
from typing import Any

import numpy as np
from numba.extending import register_jitable

from luxloop.physics.compiled import fma
from luxloop.physics.loop import Loop
from luxloop.physics.node_equation import NodeEquation
from luxloop.physics.plant import SummingPlant
from luxloop.physics.plants.modulator.loop import OpticalLoop

_PI_REMAINDER = math.sin(math.pi)  # what a double leaves out of pi
# Taylor's series to the 21st power is as good as a double over a quarter turn.
_SERIES = tuple((-1) ** n / math.factorial(2 * n + 1) for n in range(10, -1, -1))


class Modulator(SummingPlant):
    """A Mach-Zehnder modulator in a fibre loop: ``light = sin(drive + alpha * echo)``."""

    name = "modulator"
    can_be_probed = True

    def open(self, loop: Loop) -> OpticalLoop:
        return OpticalLoop(loop)

    def filter_time(self, loop: Loop) -> float:
        corners = [corner for corner in (loop.coupling, loop.bandwidth) if corner is not None]
        return sum(1 / (2 * math.pi * corner) for corner in corners)

    def operating_point(self, loop: Loop, alpha: float, bias: float) -> tuple[int, float]:
        """Return the sign of the states, and the resting drive, for ``alpha`` and ``bias``.

        The falling slope inverts the states, so either loop polarity gives either sign of alpha.
        """
        sign, phase = (-1, bias + math.pi) if alpha * loop.loop_gain < 0 else (1, bias)
        return sign, math.remainder(phase - loop.phase, 2 * math.pi)

    def node_equation(self, loop: Loop) -> NodeEquation:
        leak = math.exp(-2 * math.pi * loop.coupling / loop.sample_rate) if loop.coupling else None
        return NodeEquation(_sine, _cosine, scale=loop.visibility, high_pass=leak, fold=_fold)


@register_jitable
def _fold(angle: float) -> Any:
    """Return the angle within a quarter turn of zero that has the same sine."""
    halves = np.rint(angle * (1 / math.pi))
    x = fma(-halves, _PI_REMAINDER, fma(-halves, math.pi, angle))
    # An angle too large to reduce must still have a sine between -1 and 1.
    x = min(max(x, -1.6), 1.6)
    return x if halves == 2 * np.rint(halves / 2) else -x


@register_jitable
def _sine(x: float, _: float) -> Any:
    """Return the sine of a reduced angle. Unlike the C library's, this one vectorises."""
    total = 0.0
    for coefficient in _SERIES:
        total = fma(total, x * x, coefficient)
    return x * total


@register_jitable
def _cosine(angle: float, _: float) -> float:
    return math.cos(angle)
