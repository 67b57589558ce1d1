"""A model of the loop with one value a node, which can be differentiated.

It keeps the fractional delay, and the plant's curve and filter. It leaves out noise, converters and
all that happens within a slot, so what it finds must be checked on a board.
"""

from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from numba import njit

from luxloop.physics.bench import Bench
from luxloop.physics.compiled import cached_closure
from luxloop.physics.experiment import DelayExperiment
from luxloop.physics.node_equation import Curve, Fold, NodeEquation, SlotFilter
from luxloop.spec.arrays import Floats, Indices


@dataclass(frozen=True)
class SmoothLoop:
    """The plant's `NodeEquation`, whose echo mixes the states ``delay`` and one more slots before.

    The ``ideal`` loop has no loss of scale, and its rest level is taken off.
    """

    equation: NodeEquation
    response: SlotFilter
    alphas: tuple[float, ...]
    bias: float
    delay: int
    older_share: float
    ideal: bool

    @classmethod
    def of(cls, experiment: DelayExperiment, bench: Bench | None, *, ideal: bool) -> "SmoothLoop":
        slot, loop, ideal = experiment.samples_per_node, bench or Bench(), ideal or bench is None
        samples = round(bench.delay_samples, 9) if bench else (experiment.nodes + 1) * slot
        delay, late = divmod(samples, slot)
        # The older slot's echo comes first, so much of it falls on the samples that settle.
        dropped = 0 if ideal else experiment.settle
        older = max(late - dropped, 0) / (slot - dropped)
        equation = loop.plant.node_equation(loop)
        response = equation.slot_filter(slot, experiment.settle, ideal=ideal)
        gains = experiment.alphas, float(experiment.bias)
        return cls(equation, response, *gains, max(int(delay), 1), older, ideal)

    def forward(self, layer: int, drive: Floats, starts: Indices) -> tuple[Floats, Floats]:
        """The states, and the curve's slope at each, for a ``(frames, nodes)`` drive.

        Sequence ``u`` is frames ``starts[u]`` to ``starts[u + 1]``, and begins at rest.
        """
        equation = self.equation
        curve = self.bias, equation.parameter, 1.0 if self.ideal else equation.scale, self.ideal
        states, slopes = _forward(equation.curve, equation.fold, equation.slope)(
            drive.ravel(), starts * drive.shape[1], curve, self._echo(layer), tuple(self.response)
        )
        return states.reshape(drive.shape), slopes.reshape(drive.shape)

    def backward(self, layer: int, by_state: Floats, slopes: Floats, starts: Indices) -> Floats:
        """From a loss's gradient with respect to the states, that with respect to the drive."""
        arrays = by_state.ravel(), slopes.ravel(), starts * slopes.shape[1]
        return _backward(*arrays, self._echo(layer), tuple(self.response)).reshape(slopes.shape)

    def _echo(self, layer: int) -> tuple[int, float, float]:
        older = self.alphas[layer] * self.older_share
        return self.delay, self.alphas[layer] - older, older


@cache
def _forward(curve: Curve, fold: Fold, slope: Curve) -> Any:
    def forward(drive: Floats, bounds: Indices, shape: Any, echo: Any, response: Any) -> Any:
        bias, parameter, scale, ideal = shape
        (delay, newer, older), (direct, lagged, kept) = echo, response
        rest = scale * curve(fold(bias), parameter)
        removed = rest if ideal else 0.0
        states, slopes = np.empty_like(drive), np.empty_like(drive)
        for sequence in range(len(bounds) - 1):
            first, memory = bounds[sequence], rest - removed
            for t in range(first, bounds[sequence + 1]):
                total = bias + drive[t]
                if t - delay >= first:
                    total += newer * states[t - delay]
                if t - delay > first:
                    total += older * states[t - delay - 1]
                level = scale * curve(fold(total), parameter) - removed
                slopes[t] = scale * slope(total, parameter)
                states[t] = direct * level + lagged * memory
                memory = level + kept * (memory - level)
        return states, slopes

    return cached_closure(forward, curve)


@njit(cache=True, nogil=True)
def _backward(
    by_state: Floats, slopes: Floats, bounds: Indices, echo: Any, response: Any
) -> Floats:
    (delay, newer, older), (direct, lagged, kept) = echo, response
    by_drive = np.empty_like(slopes)
    for sequence in range(len(bounds) - 1):
        end, by_memory = bounds[sequence + 1], 0.0
        for t in range(end - 1, bounds[sequence] - 1, -1):
            total = by_state[t]
            if t + delay < end:
                total += newer * by_drive[t + delay]
            if t + delay + 1 < end:
                total += older * by_drive[t + delay + 1]
            by_drive[t] = slopes[t] * (direct * total + (1 - kept) * by_memory)
            by_memory = kept * by_memory + lagged * total
    return by_drive
