"""The echo state network: a software reservoir, which needs no hardware."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numba import njit

from luxloop.physics.bench import Bench
from luxloop.physics.experiment.base import Experiment
from luxloop.spec.arrays import Floats


@dataclass(frozen=True, eq=False)
class EchoStateExperiment(Experiment):
    """``x = tanh(alpha * recurrent[l] @ x + drive)``; each matrix has a spectral radius of 1."""

    alpha: float
    recurrent: tuple[Floats, ...]

    def first_layers(self, layers: int) -> Self:
        return replace(super().first_layers(layers), recurrent=self.recurrent[:layers])

    def ideal(self, bench: Bench | None, first_layer: int) -> Callable[[Floats], Floats]:
        matrices = list(zip(self.weights, self.recurrent, strict=True))[first_layer:]

        def states(frames: Floats) -> Floats:
            layers: list[Floats] = [np.asarray(frames, np.float64)]
            for weights, recurrent in matrices:
                layers.append(_run_layer(np.dot(layers[-1], weights), recurrent, self.alpha))
            return np.concatenate(layers[1:], axis=1)

        return states


@njit(cache=True, nogil=True)
def _run_layer(drive: Floats, recurrent: Floats, alpha: float) -> Floats:
    states, state = np.empty_like(drive), np.zeros(drive.shape[1])
    for frame in range(len(drive)):
        state = np.tanh(alpha * (recurrent @ state) + drive[frame])
        states[frame] = state
    return states
