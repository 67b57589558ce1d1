"""The settings of a reservoir that a search may change."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any


@dataclass(frozen=True)
class Axis:
    """A ``setting``, or some ``entries`` of one that is a list, mapped onto the unit interval.

    One with a ``measure`` is a limit, and not searched: its setting is scaled until its measure
    lies in the range.
    """

    name: str
    low: float
    high: float
    logarithmic: bool = False
    whole: bool = False
    setting: str = ""
    entries: tuple[int, ...] = ()
    measure: Callable[[Sequence[float]], float] | None = None
    first_layer: int = 0

    def __post_init__(self) -> None:
        object.__setattr__(self, "setting", self.setting or self.name)

    def for_each_layer(self, layers: int) -> list["Axis"]:
        """An axis for each layer, for a setting with one value a layer."""
        return [
            replace(self, name=f"{self.name}{n}", entries=(n,), first_layer=n)
            for n in range(layers)
        ]

    def exact(self, position: float) -> float:
        """The unrounded value at a ``position`` in the unit interval."""
        low, high = self._warped(self.low), self._warped(self.high)
        value = low + position * (high - low)
        return math.exp(value) if self.logarithmic else value

    def value(self, position: float) -> float:
        """The value at a ``position``, rounded and within the range."""
        value = self.exact(position)
        return min(max(round(value) if self.whole else four_digits(value), self.low), self.high)

    def position(self, value: float) -> float:
        """Where ``value`` lies in the unit interval."""
        low, high = self._warped(self.low), self._warped(self.high)
        return (self._warped(value) - low) / (high - low)

    def read(self, settings: Mapping[str, Any]) -> list[float]:
        """What ``settings`` has on this axis: one value, unless its entries differ."""
        value = settings[self.setting]
        if not isinstance(value, list):
            return [value]
        return sorted({value[entry] for entry in self.entries or range(len(value))})

    def within(self, values: Sequence[float]) -> list[float]:
        """Scale ``values`` until their measure lies in the range of this limit."""
        assert self.measure is not None
        size = self.measure(values)
        factor = min(max(size, self.low), self.high) / size if size else 1.0
        return [four_digits(factor * value) for value in values]

    def allows(self, values: Sequence[float]) -> bool:
        """Whether the measure of ``values`` lies in the range of this limit."""
        assert self.measure is not None
        return 0.999 * self.low <= self.measure(values) <= 1.001 * self.high

    def _warped(self, value: float) -> float:
        return math.log(value) if self.logarithmic else value


BETA = Axis("beta", 0.02, 1.5, logarithmic=True)
ALPHA = Axis("alpha", 0.0, 0.95)


@dataclass(frozen=True)
class Searchable:
    """What a search may change of one reservoir.

    Attributes
    ----------
    start : the value that each setting has now.
    axes, groups : what can be named, alone or together.
    usual, usual_grid : the names that are searched by default, and by a sweep.
    """

    start: Mapping[str, Any]
    axes: Sequence[Axis]
    groups: Mapping[str, list[Axis]] = field(default_factory=dict)
    usual: Sequence[str] = ("alpha", "beta")
    usual_grid: Sequence[str] = ("alpha", "beta")

    @property
    def by_name(self) -> dict[str, list[Axis]]:
        members = [axis for group in self.groups.values() for axis in group]
        return {**self.groups, **{axis.name: [axis] for axis in (*self.axes, *members)}}


def one_or_each(values: Sequence[float]) -> float | list[float]:
    """A setting as users give it: one value for all layers, or a list."""
    return values[0] if len(set(values)) == 1 else list(values)


def four_digits(value: float) -> float:
    """Round to four digits, which can be typed again and are finer than a bench can be set."""
    return float(f"{value:.4g}")
