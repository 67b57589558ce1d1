"""The Mackey-Glass electronic circuit of Appeltant et al., Nature Communications 2, 468 (2011)."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from numba import njit
from numba.extending import register_jitable

from luxloop.physics.loop import Loop
from luxloop.physics.node_equation import NodeEquation
from luxloop.physics.plant import SummingPlant
from luxloop.physics.plants.sampled import MODULATOR_VALUES, NO_MODULATOR, SampledPlant
from luxloop.spec.arrays import Floats
from luxloop.spec.checks import finite_number, positive_number
from luxloop.spec.errors import InputError


@dataclass(frozen=True)
class MackeyGlass(SummingPlant):
    """``T dx/dt = -x + f(drive + alpha * x(t - delay))``, with ``f(u) = c u / (1 + |u|^p)``.

    ``c`` makes the steepest slope of ``f`` 1, so that alpha is the largest small-signal gain.

    Attributes
    ----------
    response_time : ``T``, in seconds. The default is five slots of 8 samples at 205 MHz, so that
        each node keeps most of its neighbour's state.
    exponent : ``p``.
    """

    response_time: float = 195e-9
    exponent: float = 7.0

    name = "mackey-glass"
    nominal: ClassVar[Mapping[str, float | None]] = NO_MODULATOR | {"adc_full_scale": 1.0}
    unused = MODULATOR_VALUES
    label_defaults: ClassVar[Mapping[str, float]] = {
        "layers": 1,
        "nodes": 300,
        "alpha": 0.3,
        "beta": 0.25,
        "bias": 0.4,
    }
    series_defaults: ClassVar[Mapping[str, float]] = {"alpha": 0.97, "beta": 0.25, "bias": 0.15}

    def __post_init__(self) -> None:
        positive_number("response_time", self.response_time)
        if finite_number("exponent", self.exponent, least=1) > 20:
            raise InputError(f"exponent must be at most 20, not {self.exponent:g}")

    def open(self, loop: Loop) -> "Circuit":
        return Circuit(self, loop)

    def filter_time(self, loop: Loop) -> float:
        return self.response_time

    def round_trip(self, loop: Loop) -> float:
        return loop.delay + self.response_time

    def node_equation(self, loop: Loop) -> NodeEquation:
        decay = math.exp(-1 / (self.response_time * loop.sample_rate))
        return NodeEquation(_curve, _slope, float(self.exponent), low_pass=decay)


class Circuit(SampledPlant):
    """The simulated circuit. The filter is integrated exactly, with ``f`` held over a sample."""

    def __init__(self, model: MackeyGlass, loop: Loop) -> None:
        # `f` is evaluated in the middle of each sample.
        self._exponent = float(model.exponent)
        self._samples = model.response_time * loop.sample_rate
        self._delay, self._fraction = divmod(round(loop.delay_samples, 9), 1)
        super().__init__(loop)

    def rest(self) -> None:
        self._line, self._oldest, self._x = np.zeros(int(self._delay) + 1), 0, 0.0

    def respond(self, drive: Floats) -> Floats:
        taps = self.alpha * (1 - self._fraction), self.alpha * self._fraction
        signal, self._oldest, self._x = _integrate(
            drive, self._line, self._oldest, self._x, *taps, self._samples, self._exponent
        )
        return signal


@register_jitable
def _curve(u: float, p: float) -> float:
    return float(u / (1 + abs(u) ** p) / max(1.0, (p - 1) ** 2 / (4 * p)))


@register_jitable
def _slope(u: float, p: float) -> float:
    share = 1 / (1 + abs(u) ** p)
    return float(share * (1 - p * (1 - share)) / max(1.0, (p - 1) ** 2 / (4 * p)))


@njit(cache=True, nogil=True)
def _integrate(
    drive: Floats,
    line: Floats,
    oldest: int,
    x: float,
    newer_gain: float,
    older_gain: float,
    response_samples: float,
    exponent: float,
) -> tuple[Floats, int, float]:
    """Return the mean signal over each sample, and the new ``oldest`` and ``x``.

    ``line`` is a ring buffer of the last ``delay + 1`` samples.
    """
    decay = math.exp(-1 / response_samples)
    mean_decay = response_samples * (1 - decay)
    signal = np.empty(len(drive))
    for n in range(len(drive)):
        newer = oldest + 1 if oldest + 1 < len(line) else 0
        level = _curve(drive[n] + newer_gain * line[newer] + older_gain * line[oldest], exponent)
        signal[n] = line[oldest] = level + mean_decay * (x - level)
        x, oldest = level + decay * (x - level), newer
    return signal, oldest, x
