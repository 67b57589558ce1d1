"""What a search may change: settings within ranges, or the masks of some layers."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from luxloop.host.learning.classifier import ReservoirClassifier
from luxloop.host.learning.reservoirs.cellular import SYMMETRIC, spatial_gain
from luxloop.host.search.objective import Candidate
from luxloop.physics.bench import Bench
from luxloop.physics.experiment import CellularExperiment, DelayExperiment, Experiment
from luxloop.spec.arrays import Floats
from luxloop.spec.errors import InputError


@dataclass(frozen=True)
class Axis:
    """A ``setting``, or some ``entries`` of one that is a list, mapped onto the unit interval."""

    name: str
    low: float
    high: float
    logarithmic: bool = False
    whole: bool = False
    setting: str = ""
    entries: tuple[int, ...] = ()

    def __post_init__(self) -> None:
        object.__setattr__(self, "setting", self.setting or self.name)

    def value(self, position: float) -> float:
        low, high = self._warped(self.low), self._warped(self.high)
        value = low + position * (high - low)
        value = math.exp(value) if self.logarithmic else value
        return min(max(round(value) if self.whole else _short(value), self.low), self.high)

    def position(self, value: float) -> float:
        low, high = self._warped(self.low), self._warped(self.high)
        return (self._warped(value) - low) / (high - low)

    def read(self, settings: Any) -> list[float]:
        """What ``settings`` has on this axis: one value, unless its entries differ."""
        value = settings[self.setting]
        if not isinstance(value, list):
            return [value]
        return sorted({value[entry] for entry in self.entries or range(len(value))})

    def _warped(self, value: float) -> float:
        return math.log(value) if self.logarithmic else value


class SettingSpace:
    """The unit cube, with axes for each of ``over``: a name, or ``name=LOW:HIGH``.

    ``gain=LOW:HIGH`` is no axis. It scales each template until its spatial gain is in that range.
    """

    def __init__(
        self,
        over: Sequence[str] | None,
        usual: Sequence[str],
        start: ReservoirClassifier,
        experiment: Experiment,
    ) -> None:
        self._layers = experiment.layers
        bench = start.known_bench or Bench()
        self._start, self._known = _settings_and_axes(experiment, bench)
        named = [axis for text in over or () for axis in self._parse(text)]
        self._gain = next((axis for axis in named if axis.name == "gain"), None)
        self.axes = [axis for axis in named if axis.name != "gain"]
        self.axes = self.axes or [axis for text in usual for axis in self._parse(text)]

        taken = [(a.setting, n) for a in self.axes for n in a.entries or range(self._layers)]
        if len(set(taken)) < len(taken):
            raise InputError(f"{', '.join(over or ())}: two of these set the same thing")
        searched = {axis.setting for axis in self.axes}
        if self._gain and "template" not in searched:
            raise InputError("gain narrows a search over the template: name that too")
        if "sample_rate" in searched and (start.calibration or not isinstance(start.board, str)):
            raise InputError("the sample rate of an open or calibrated board cannot be searched")
        clocks = {"sample_rate", "samples_per_node"} & searched
        if clocks and start.board == "ideal" and start.bench is None:
            raise InputError(f"{clocks.pop()} has no effect on the ideal board: use the twin")

    @property
    def first_layer(self) -> int:
        return min(a.entries[0] if a.setting != "template" and a.entries else 0 for a in self.axes)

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
        if self._gain and (gain := spatial_gain(settings["template"])):
            factor = min(max(gain, self._gain.low), self._gain.high) / gain
            settings["template"] = [_short(factor * weight) for weight in settings["template"]]
        return Candidate(settings)

    def locate(self, candidate: Candidate) -> list[float] | None:
        """The point of a candidate; None for one that lies outside the space, as a start may."""
        values = [(axis, axis.read(candidate.settings)) for axis in self.axes]
        if any(len(found) > 1 or not axis.low <= found[0] <= axis.high for axis, found in values):
            return None
        if self._gain:
            gain = spatial_gain(candidate.settings["template"])
            if not 0.999 * self._gain.low <= gain <= 1.001 * self._gain.high:
                return None
        return [axis.position(found[0]) for axis, found in values]

    def corners(self) -> list[Candidate]:
        """The extremes, which a board must take if it is to take every point."""
        return [self.candidate([end] * len(self.axes)) for end in (0.0, 1.0)]

    def describe(self) -> list[str]:
        return [f"{a.name}={a.low:g}:{a.high:g}" for a in (*self.axes, self._gain) if a]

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


def _settings_and_axes(
    experiment: Any, bench: Bench
) -> tuple[dict[str, Any], dict[str, list[Axis]]]:
    """The start's settings, and the axes that each name stands for."""
    betas, rate = experiment.betas, bench.sample_rate
    settings = {"beta": betas[0] if len(set(betas)) == 1 else list(betas)}
    beta = Axis("beta", 0.02, 1.5, logarithmic=True)
    if isinstance(experiment, CellularExperiment):
        settings |= {"template": list(experiment.template), "bias": experiment.bias}
        weight = Axis("template", -1.0, 1.0)
        groups = {"template": [replace(weight, name=f"weight{n}", entries=(n,)) for n in range(9)]}
        axes = [replace(weight, name=name, entries=places) for name, places in SYMMETRIC.items()]
        axes += [beta, Axis("bias", 0.0, 1.0), Axis("gain", 0.5, 1.0)]
    else:
        alpha = experiment.alpha
        settings["alpha"] = list(alpha) if isinstance(alpha, tuple) else alpha
        groups = {
            "betas": [replace(beta, name=f"beta{n}", entries=(n,)) for n in range(len(betas))]
        }
        axes = [Axis("alpha", 0.0, 0.95), beta]
    if isinstance(experiment, DelayExperiment):
        groups["alphas"] = [
            replace(axes[0], name=f"alpha{n}", entries=(n,)) for n in range(len(betas))
        ]
        slot = experiment.samples_per_node
        settings |= {"bias": experiment.bias, "samples_per_node": slot, "sample_rate": rate}
        axes += [
            Axis("bias", 0.0, 1.5),
            Axis("samples_per_node", 4, 64, logarithmic=True, whole=True),
            Axis("sample_rate", rate / 2, rate),
        ]
    members = [axis for group in groups.values() for axis in group]
    return settings, groups | {axis.name: [axis] for axis in (*axes, *members)}


def _short(value: float) -> float:
    """Four digits can be typed in again, and are finer than a bench can be set."""
    return float(f"{value:.4g}")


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


def mask_layers(over: Sequence[str] | None, layers: int) -> list[int]:
    """The layers whose masks ``over`` names: by default the interlayer ones, or the only one."""
    groups = {"masks": range(layers), "input": range(1), "interlayer": range(1, layers)}
    if over is None:
        return list(groups["interlayer"] or groups["input"])
    chosen: set[int] = set()
    for name in (text.strip() for text in over):
        numbered = re.fullmatch(r"mask([0-9]+)", name)
        found = [int(numbered[1])] if numbered else groups.get(name)
        if not found or max(found) >= layers:
            choices = [f"mask{layer}" for layer in range(layers)] + [g for g in groups if groups[g]]
            raise InputError(f"this method cannot search {name!r}: choose {', '.join(choices)}")
        chosen.update(found)
    return sorted(chosen)
