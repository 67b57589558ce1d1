"""What a search may change: settings within ranges, or the masks of some layers."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from luxloop.host.board.opening import bench_behind
from luxloop.host.learning.classifier import ReservoirClassifier
from luxloop.host.search.objective import Candidate
from luxloop.spec.arrays import Floats
from luxloop.spec.bench import Bench
from luxloop.spec.errors import InputError
from luxloop.spec.experiment import DelayExperiment


@dataclass(frozen=True)
class Axis:
    """One setting, or one ``layer``'s entry in it, mapped onto the unit interval."""

    setting: str
    low: float
    high: float
    logarithmic: bool = False
    whole: bool = False
    layer: int | None = None

    @property
    def name(self) -> str:
        return self.setting if self.layer is None else f"{self.setting}{self.layer}"

    def value(self, position: float) -> float:
        low, high = self._warped(self.low), self._warped(self.high)
        value = low + position * (high - low)
        value = math.exp(value) if self.logarithmic else value
        # Four digits can be typed in again, and are finer than a bench can be set.
        return min(max(round(value) if self.whole else float(f"{value:.4g}"), self.low), self.high)

    def position(self, value: float) -> float:
        low, high = self._warped(self.low), self._warped(self.high)
        return (self._warped(value) - low) / (high - low)

    def read(self, settings: Any) -> Any:
        value = settings[self.setting]
        return value[self.layer] if self.layer is not None and np.ndim(value) else value

    def _warped(self, value: float) -> float:
        return math.log(value) if self.logarithmic else value


class SettingSpace:
    """The unit cube, with an axis for each of ``over``: a name, or ``name=LOW:HIGH``."""

    def __init__(
        self, over: Sequence[str], start: ReservoirClassifier, experiment: DelayExperiment
    ) -> None:
        bench = bench_behind(start.board, start.bench) or Bench()
        betas = experiment.betas
        self._layers = len(betas)
        self._start: dict[str, Any] = {
            "alpha": experiment.alpha,
            "beta": betas[0] if len(set(betas)) == 1 else list(betas),
            "bias": experiment.bias,
            "samples_per_node": experiment.samples_per_node,
            "sample_rate": bench.sample_rate,
        }
        self.axes = [axis for text in over for axis in self._parse(text)]
        names = [axis.name for axis in self.axes]
        if len(set(names)) < len(names) or ("beta" in names and self._layers_with_axes()):
            raise InputError(f"{', '.join(over)}: a setting is named twice")
        if "sample_rate" in names and not isinstance(start.board, str):
            raise InputError("the sample rate of a board that is already open cannot be searched")
        clocks = {"sample_rate", "samples_per_node"} & set(names)
        if clocks and start.board == "ideal" and start.bench is None:
            raise InputError(f"{clocks.pop()} has no effect on the ideal board: use the twin")

    @property
    def first_layer(self) -> int:
        layers = self._layers_with_axes()
        return min(layers) if len(layers) == len(self.axes) else 0

    @property
    def start(self) -> Candidate:
        return Candidate({axis.setting: self._start[axis.setting] for axis in self.axes})

    def candidate(self, point: Sequence[float] | Floats) -> Candidate:
        settings: dict[str, Any] = {}
        for axis, position in zip(self.axes, point, strict=True):
            if axis.layer is None:
                settings[axis.setting] = axis.value(float(position))
            else:
                unchanged = np.broadcast_to(self._start[axis.setting], self._layers).tolist()
                settings.setdefault(axis.setting, unchanged)[axis.layer] = axis.value(position)
        return Candidate(settings)

    def locate(self, candidate: Candidate) -> list[float] | None:
        """The point of a candidate; None for a start that lies outside the space."""
        values = [(axis, axis.read(candidate.settings)) for axis in self.axes]
        if any(np.ndim(value) or not axis.low <= value <= axis.high for axis, value in values):
            return None
        return [axis.position(value) for axis, value in values]

    def corners(self) -> list[Candidate]:
        """The extremes, which a board must take if it is to take every point."""
        return [self.candidate([end] * len(self.axes)) for end in (0.0, 1.0)]

    def describe(self) -> list[str]:
        return [f"{axis.name}={axis.low:g}:{axis.high:g}" for axis in self.axes]

    def _layers_with_axes(self) -> list[int]:
        return [axis.layer for axis in self.axes if axis.layer is not None]

    def _parse(self, text: str) -> list[Axis]:
        name, has_range, limits = text.partition("=")
        name, rate = name.strip().replace("-", "_"), self._start["sample_rate"]
        beta = Axis("beta", 0.02, 1.5, logarithmic=True)
        each_layer = [replace(beta, layer=layer) for layer in range(self._layers)]
        known = [
            Axis("alpha", 0.0, 0.95),
            beta,
            Axis("bias", 0.0, 1.5),
            Axis("samples_per_node", 4, 64, logarithmic=True, whole=True),
            Axis("sample_rate", rate / 2, rate),
            *each_layer,
        ]
        axes = each_layer if name == "betas" else [axis for axis in known if axis.name == name]
        if not axes:
            choices = ", ".join([*(axis.name for axis in known), "betas"])
            raise InputError(f"this method cannot search {name!r}: choose among {choices}")
        return [_limited(axis, limits) for axis in axes] if has_range else axes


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
