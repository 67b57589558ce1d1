"""A model of the loop with one value a node, which can be differentiated.

It keeps the fractional delay, the AC coupling and the modulator's visibility. It leaves out noise,
converters and all that happens within a slot, so what it finds must be checked on a board.
"""

import math
from dataclasses import dataclass

import numpy as np
from numba import njit

from luxloop.physics.bench import Bench
from luxloop.physics.experiment import DelayExperiment
from luxloop.spec.arrays import Floats, Indices


@dataclass(frozen=True)
class SmoothLoop:
    """For each slot ``t``, with ``echo`` a mix of the states ``delay`` and one more slots before::

    light = visibility * sin(bias + alpha * echo + drive[t])
    state[t] = passed * (light - mean)
    mean = light + kept * (mean - light)
    """

    alphas: tuple[float, ...]
    bias: float
    delay: int
    older_share: float = 0.0
    visibility: float = 1.0
    kept: float = 1.0
    passed: float = 1.0

    @classmethod
    def of(cls, experiment: DelayExperiment, bench: Bench | None, *, ideal: bool) -> "SmoothLoop":
        alpha, bias, slot = experiment.alphas, experiment.bias, experiment.samples_per_node
        if bench is None:
            return cls(alpha, bias, experiment.nodes + 1)
        delay, late = divmod(round(bench.delay_samples, 9), slot)
        if ideal:
            return cls(alpha, bias, int(delay), late / slot)
        decay = math.exp(-2 * math.pi * (bench.coupling or 0) / bench.sample_rate)
        return cls(
            alpha,
            bias,
            max(int(delay), 1),
            # The older slot's echo comes first, so much of it falls on the samples that settle.
            older_share=max(late - experiment.settle, 0) / (slot - experiment.settle),
            visibility=bench.visibility,
            kept=decay**slot,
            passed=float(np.mean(decay ** np.arange(experiment.settle + 1, slot + 1))),
        )

    def forward(self, layer: int, drive: Floats, starts: Indices) -> tuple[Floats, Floats]:
        """The states, and the slope of the light at each, for a ``(frames, nodes)`` drive.

        Sequence ``u`` is frames ``starts[u]`` to ``starts[u + 1]``, and begins at rest.
        """
        states, slopes = _forward(drive.ravel(), starts * drive.shape[1], *self._constants(layer))
        return states.reshape(drive.shape), slopes.reshape(drive.shape)

    def backward(self, layer: int, by_state: Floats, slopes: Floats, starts: Indices) -> Floats:
        """From a loss's gradient with respect to the states, that with respect to the drive."""
        bounds = starts * slopes.shape[1]
        return _backward(by_state.ravel(), slopes.ravel(), bounds, *self._constants(layer)).reshape(
            slopes.shape
        )

    def _constants(self, layer: int) -> tuple[float, int, float, float, float, float, float]:
        older = self.alphas[layer] * self.older_share
        newer = self.alphas[layer] - older
        return self.bias, self.delay, newer, older, self.visibility, self.kept, self.passed


@njit(cache=True, nogil=True)
def _forward(
    drive: Floats,
    bounds: Indices,
    bias: float,
    delay: int,
    newer: float,
    older: float,
    visibility: float,
    kept: float,
    passed: float,
) -> tuple[Floats, Floats]:
    states, slopes = np.empty_like(drive), np.empty_like(drive)
    for sequence in range(len(bounds) - 1):
        first, mean = bounds[sequence], visibility * math.sin(bias)
        for t in range(first, bounds[sequence + 1]):
            phase = bias + drive[t]
            if t - delay >= first:
                phase += newer * states[t - delay]
            if t - delay > first:
                phase += older * states[t - delay - 1]
            light, slopes[t] = visibility * math.sin(phase), visibility * math.cos(phase)
            states[t] = passed * (light - mean)
            mean = light + kept * (mean - light)
    return states, slopes


@njit(cache=True, nogil=True)
def _backward(
    by_state: Floats,
    slopes: Floats,
    bounds: Indices,
    bias: float,
    delay: int,
    newer: float,
    older: float,
    visibility: float,
    kept: float,
    passed: float,
) -> Floats:
    by_phase = np.empty_like(slopes)
    for sequence in range(len(bounds) - 1):
        end, by_mean = bounds[sequence + 1], 0.0
        for t in range(end - 1, bounds[sequence] - 1, -1):
            total = by_state[t]
            if t + delay < end:
                total += newer * by_phase[t + delay]
            if t + delay + 1 < end:
                total += older * by_phase[t + delay + 1]
            by_phase[t] = slopes[t] * (passed * total + (1 - kept) * by_mean)
            by_mean = kept * by_mean - passed * total
    return by_phase
