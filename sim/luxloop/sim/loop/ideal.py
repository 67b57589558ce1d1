"""The `ideal` board: the reservoir's equations in floating point."""

import math
from collections.abc import Iterator, Sequence

import numpy as np
from numba import njit

from luxloop.spec.arrays import Floats
from luxloop.spec.bench import Bench
from luxloop.spec.errors import InputError, LimitError
from luxloop.spec.experiment import DelayExperiment

# A pooled readout of this many nodes already needs gigabytes for its Gram matrices.
MAX_NODES = 4000


class IdealBoard:
    """``s[t] = sin(bias + alpha * (s[t - D] - rest) + beta * J[t])``, with no converters or noise.

    ``D`` is ``nodes + 1`` slots, or the delay of ``bench`` if one is given; a fraction of a slot
    mixes two neighbours. Each pass starts from ``rest = sin(bias)``, and states are ``s - rest``.
    """

    name = "ideal"

    def __init__(self, bench: Bench | None = None) -> None:
        self.bench = bench

    def check_size(self, *, inputs: int, layers: int, nodes: int) -> None:
        if layers * nodes > MAX_NODES:
            raise LimitError(
                f"the ideal board takes at most {MAX_NODES:,} nodes in all, not {layers * nodes:,}"
            )

    def check(
        self, experiment: DelayExperiment, utterances: Sequence[Floats], *, first_layer: int = 0
    ) -> None:
        if self._delay(experiment) < 1:
            raise InputError("the ideal board needs a delay of at least one node's slot")

    def run(
        self,
        experiment: DelayExperiment,
        utterances: Sequence[Floats],
        *,
        seed: int,
        first_layer: int = 0,
    ) -> Iterator[Floats]:
        self.check(experiment, utterances)
        delay = self._delay(experiment)
        stages = list(zip(experiment.masks, experiment.betas, strict=True))[first_layer:]
        for states in utterances:
            layers = []
            for mask, beta in stages:
                drive = beta * (np.asarray(states, np.float64) @ mask.T)
                stream = _circulate(drive.ravel(), experiment.alpha, experiment.bias, delay)
                states = stream.reshape(drive.shape)
                layers.append(states)
            yield np.hstack(layers)

    def close(self) -> None:
        """There is nothing to let go of."""

    def _delay(self, experiment: DelayExperiment) -> float:
        if self.bench is None:
            return float(experiment.nodes + 1)
        return round(self.bench.delay_samples / experiment.samples_per_node, 9)


@njit(cache=True, nogil=True)
def _circulate(drive: Floats, alpha: float, bias: float, delay: float) -> Floats:
    whole, fraction, rest = int(delay), delay % 1, math.sin(bias)
    stream = np.zeros(whole + 1 + len(drive))
    for t in range(len(drive)):
        echo = (1 - fraction) * stream[t + 1] + fraction * stream[t]
        stream[whole + 1 + t] = math.sin(bias + alpha * echo + drive[t]) - rest
    return stream[whole + 1 :]
