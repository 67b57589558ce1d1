"""The `ideal` board: each reservoir's equations in floating point."""

from collections.abc import Iterator, Sequence

import numpy as np
from numba import njit

from luxloop.physics.bench import Bench
from luxloop.physics.experiment import (
    CellularExperiment,
    DelayExperiment,
    EchoStateExperiment,
    Experiment,
)
from luxloop.sim.cells.lattice import run_lattice
from luxloop.sim.loop.equations import run_layers
from luxloop.spec.arrays import Floats
from luxloop.spec.cells import CHIP_SIDE
from luxloop.spec.errors import InputError, LimitError

MAX_NODES = CHIP_SIDE**2


class IdealBoard:
    """No converters, noise or protocol. The delay is ``nodes + 1`` slots, or that of ``bench``."""

    name = "ideal"

    def __init__(self, bench: Bench | None = None) -> None:
        self.bench = bench

    def check_size(self, *, inputs: int, layers: int, nodes: int) -> None:
        if layers * nodes > MAX_NODES:
            raise LimitError(
                f"the ideal board takes at most {MAX_NODES:,} nodes in all, not {layers * nodes:,}"
            )

    def check(
        self, experiment: Experiment, sequences: Sequence[Floats], *, first_layer: int = 0
    ) -> None:
        if isinstance(experiment, DelayExperiment) and self._delay(experiment) < 1:
            raise InputError("the ideal board needs a delay of at least one node's slot")

    def run(
        self,
        experiment: Experiment,
        sequences: Sequence[Floats],
        *,
        seed: int,
        first_layer: int = 0,
    ) -> Iterator[Floats]:
        self.check(experiment, sequences)
        masks = [b * mask.T for b, mask in zip(experiment.betas, experiment.masks, strict=True)]
        if isinstance(experiment, DelayExperiment):
            yield from self._circulate(experiment, masks, sequences, first_layer)
            return
        for states in sequences:
            layers = []
            for layer in range(first_layer, experiment.layers):
                drive = np.asarray(states, np.float64) @ masks[layer]
                states = self._respond(experiment, layer, drive).reshape(drive.shape)
                layers.append(states)
            yield np.concatenate(layers, axis=1)

    def close(self) -> None:
        """There is nothing to let go of."""

    def _circulate(
        self,
        experiment: DelayExperiment,
        masks: list[Floats],
        sequences: Sequence[Floats],
        first_layer: int,
    ) -> Iterator[Floats]:
        first, nodes = np.ascontiguousarray(masks[first_layer], np.float64), experiment.nodes
        later = np.array(masks[first_layer + 1 :], np.float64, order="C").reshape(-1, nodes, nodes)
        alphas = np.array(experiment.alphas[first_layer:], np.float64)
        loop = alphas, float(experiment.bias), self._delay(experiment)
        for frames in sequences:
            yield run_layers(np.array(frames, np.float64, order="C"), first, later, *loop)

    def _respond(self, experiment: Experiment, layer: int, drive: Floats) -> Floats:
        if isinstance(experiment, CellularExperiment):
            images = drive.reshape(-1, experiment.rows, experiment.columns) + experiment.bias
            return run_lattice(images, np.array(experiment.template).reshape(3, 3))
        assert isinstance(experiment, EchoStateExperiment)
        return _echo(drive, experiment.recurrent[layer], experiment.alpha)

    def _delay(self, experiment: DelayExperiment) -> float:
        if self.bench is None:
            return float(experiment.nodes + 1)
        return round(self.bench.delay_samples / experiment.samples_per_node, 9)


@njit(cache=True, nogil=True)
def _echo(drive: Floats, recurrent: Floats, alpha: float) -> Floats:
    states, state = np.empty_like(drive), np.zeros(drive.shape[1])
    for frame in range(len(drive)):
        state = np.tanh(alpha * (recurrent @ state) + drive[frame])
        states[frame] = state
    return states
