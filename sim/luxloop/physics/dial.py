"""An attenuator that is not quite what its dial says."""

from bisect import bisect
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise

from luxloop.spec.checks import finite_number
from luxloop.spec.errors import InputError

Pairs = tuple[tuple[float, float], ...]


@dataclass(frozen=True)
class Dial:
    """Between its pairs the excess is interpolated, and beyond them it stays.

    Attributes
    ----------
    excess : pairs of a setting, and the decibels that the attenuator then gives beyond it.
    is_fixed : whether there is no attenuator, so that every setting gives 0 dB.
    """

    excess: Pairs = ()
    is_fixed: bool = False

    def true_decibels(self, setting: float) -> float:
        return 0.0 if self.is_fixed else setting + _interpolated(self.excess, setting)

    def setting_for(self, decibels: float) -> float:
        inverse = [(setting + more, more) for setting, more in self.excess]
        return max(decibels - _interpolated(inverse, decibels), 0.0)


def checked_pairs(dial: Iterable[Iterable[float]]) -> Pairs:
    pairs = tuple((finite_number("dial", at), finite_number("dial", more)) for at, more in dial)
    if any(b[0] <= a[0] or sum(b) <= sum(a) for a, b in pairwise(pairs)):
        raise InputError("a dial's settings, and the decibels that they give, must both rise")
    return pairs


def _interpolated(pairs: Sequence[tuple[float, float]], at: float) -> float:
    after = bisect(pairs, at, key=lambda pair: pair[0])
    if after in (0, len(pairs)):
        return pairs[min(after, len(pairs) - 1)][1] if pairs else 0.0
    (x0, y0), (x1, y1) = pairs[after - 1 : after + 1]
    return y0 + (y1 - y0) * (at - x0) / (x1 - x0)
