"""What a search may change: settings within ranges, or the masks of some layers."""

import math
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from luxloop.host.learning.reservoirs.axes import Axis
from luxloop.host.learning.settings.setup import Setup
from luxloop.host.search.objective import Candidate
from luxloop.physics.bench import Bench
from luxloop.physics.experiment import Experiment
from luxloop.spec.arrays import Floats
from luxloop.spec.errors import InputError


class SettingSpace:
    """The unit cube, with axes for each of ``over``: a name, or ``name=LOW:HIGH``.

    With no axis named, it has the reservoir's usual ones: for a ``grid``, those of a sweep.
    """

    def __init__(
        self,
        over: Sequence[str] | None,
        start: Setup,
        experiment: Experiment,
        *,
        grid: bool,
    ) -> None:
        site, self._layers = start.site, experiment.layers
        offered = start.reservoir.searchable(experiment, site.known_bench or Bench())
        self._start, self._known = offered.start, offered.by_name
        named = [axis for text in over or () for axis in self._parse(text)]
        usual = offered.usual_grid if grid else offered.usual
        self._limits = [axis for axis in named if axis.measure]
        self.axes = [axis for axis in named if not axis.measure]
        self.axes = self.axes or [axis for text in usual for axis in self._parse(text)]
        taken = [(a.setting, n) for a in self.axes for n in a.entries or range(self._layers)]
        if len(set(taken)) < len(taken):
            raise InputError(f"{', '.join(over or ())}: two of these set the same thing")
        searched = {axis.setting for axis in self.axes}
        if idle := [limit for limit in self._limits if limit.setting not in searched]:
            raise InputError(
                f"{idle[0].name} narrows a search over the {idle[0].setting}: name that too"
            )
        if "sample_rate" in searched and (site.calibration or site.is_open):
            raise InputError("the sample rate of an open or calibrated board cannot be searched")
        if (clocks := {"sample_rate", "samples_per_node"} & searched) and not site.known_bench:
            raise InputError(f"{clocks.pop()} has no effect on a board with no clock: use the twin")

    @property
    def first_layer(self) -> int:
        return min(axis.first_layer for axis in self.axes)

    @property
    def start(self) -> Candidate:
        return Candidate({axis.setting: self._start[axis.setting] for axis in self.axes})

    def candidate(self, point: Sequence[float] | Floats) -> Candidate:
        settings: dict[str, Any] = {}
        for axis, position in zip(self.axes, point, strict=True):
            value, start = axis.value(float(position)), self._start[axis.setting]
            if not axis.entries:
                settings[axis.setting] = value
            for entry in axis.entries:
                unchanged = list(start) if isinstance(start, list) else [start] * self._layers
                settings.setdefault(axis.setting, unchanged)[entry] = value
        for limit in self._limits:
            settings[limit.setting] = limit.within(settings[limit.setting])
        return Candidate(settings)

    def locate(self, candidate: Candidate) -> list[float] | None:
        """The point of a candidate; None for one that lies outside the space, as a start may."""
        values = [(axis, axis.read(candidate.settings)) for axis in self.axes]
        if any(len(found) > 1 or not axis.low <= found[0] <= axis.high for axis, found in values):
            return None
        if not all(limit.allows(candidate.settings[limit.setting]) for limit in self._limits):
            return None
        return [axis.position(found[0]) for axis, found in values]

    def corners(self) -> list[Candidate]:
        """The extremes, which a board must take if it is to take every point."""
        return [self.candidate([end] * len(self.axes)) for end in (0.0, 1.0)]

    def describe(self) -> list[str]:
        return [f"{a.name}={a.low:g}:{a.high:g}" for a in (*self.axes, *self._limits)]

    def _parse(self, text: str) -> list[Axis]:
        name, has_range, limits = text.partition("=")
        name = name.strip().replace("-", "_")
        if name not in self._known:
            choices = ", ".join(self._known).replace("_", "-")
            raise InputError(
                f"this method cannot search {name!r}: choose among {choices}; "
                "cma and gradient search masks"
            )
        return [_limited(axis, limits) if has_range else axis for axis in self._known[name]]


def _limited(axis: Axis, limits: str) -> Axis:
    try:
        low, high = map(int if axis.whole else float, limits.split(":"))
    except ValueError:
        low = high = math.nan
    if not -math.inf < low < high < math.inf:
        raise InputError(
            f"the range of {axis.name} must be LOW:HIGH, as in {axis.low:g}:{axis.high:g}, "
            f"not {limits!r}"
        )
    return replace(axis, low=low, high=high, logarithmic=axis.logarithmic and low > 0)


def names_masks(over: str | Sequence[str]) -> bool:
    return bool(re.search(r"mask|input|interlayer", str(over)))


def mask_layers(over: Sequence[str] | None, layers: int, others: Sequence[str] = ()) -> list[int]:
    """The layers whose masks ``over`` names: by default the interlayer ones, or the only one.

    ``others`` are further names that the method takes.
    """
    groups = {"masks": range(layers), "input": range(1), "interlayer": range(1, layers)}
    if over is None:
        return list(groups["interlayer"] or groups["input"])
    chosen: set[int] = set()
    for name in (text.strip() for text in over):
        numbered = re.fullmatch(r"mask([0-9]+)", name)
        found = [int(numbered[1])] if numbered else groups.get(name)
        if not found or max(found) >= layers:
            choices = [f"mask{layer}" for layer in range(layers)] + [g for g in groups if groups[g]]
            offered = ", ".join([*choices, *others])
            raise InputError(f"this method cannot search {name!r}: choose {offered}")
        chosen.update(found)
    return sorted(chosen)
