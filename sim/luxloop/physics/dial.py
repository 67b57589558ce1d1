"""The calibration of a variable attenuator: its dial setting against its true attenuation."""

from bisect import bisect
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise

from luxloop.spec.checks import finite_number
from luxloop.spec.errors import InputError

Pairs = tuple[tuple[float, float], ...]


@dataclass(frozen=True)
class Dial:
    """An attenuator's error, interpolated linearly between points and constant beyond them.

    Attributes
    ----------
    excess : ``(setting, true attenuation - setting)`` pairs, in decibels.
    is_fixed : whether there is no attenuator, so that every setting gives 0 dB.
    """

    excess: Pairs = ()
    is_fixed: bool = False

    def true_decibels(self, setting: float) -> float:
        """Return the true attenuation at a dial setting."""
        return 0.0 if self.is_fixed else setting + _interpolate(self.excess, setting)

    def setting_for(self, decibels: float) -> float:
        """Return the dial setting that gives this true attenuation."""
        inverse = [(setting + error, error) for setting, error in self.excess]
        return max(decibels - _interpolate(inverse, decibels), 0.0)


def validate_dial(dial: Iterable[Iterable[float]]) -> Pairs:
    """Return ``dial`` as `Dial.excess` pairs, checking that it is finite and monotonic."""
    pairs = tuple((finite_number("dial", at), finite_number("dial", error)) for at, error in dial)
    if any(b[0] <= a[0] or sum(b) <= sum(a) for a, b in pairwise(pairs)):
        raise InputError("a dial's settings, and the decibels that they give, must both rise")
    return pairs


def _interpolate(pairs: Sequence[tuple[float, float]], at: float) -> float:
    """Interpolate like `numpy.interp`, without importing NumPy. No pairs give 0."""
    after = bisect(pairs, at, key=lambda pair: pair[0])
    if after in (0, len(pairs)):
        return pairs[min(after, len(pairs) - 1)][1] if pairs else 0.0
    (x0, y0), (x1, y1) = pairs[after - 1 : after + 1]
    return y0 + (y1 - y0) * (at - x0) / (x1 - x0)
