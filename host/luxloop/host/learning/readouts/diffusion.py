"""The readout that the cellular chip computes itself: a mask, and then diffusion to the mean."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from luxloop.driver.board import Board
from luxloop.host.learning.linear.targets import Rows
from luxloop.host.learning.readouts.base import Readout
from luxloop.host.learning.readouts.framewise import MeanReadout
from luxloop.physics.experiment import Experiment
from luxloop.spec.arrays import Floats
from luxloop.spec.errors import InputError


class DiffusionReadout(Readout):
    """As `MeanReadout`; but the chip has only the states, and not the input."""

    kind = "diffusion"

    def check(self, board: Board | None, experiment: Experiment | None) -> None:
        if board is None or not board.has_diffusion_readout:
            raise InputError("the diffusion readout needs a cellular reservoir on the chip board")

    def without_reservoir(self) -> Readout:
        return MeanReadout()

    def rows(
        self, experiment: Experiment | None, states: Iterable[Floats], inputs: Sequence[Floats]
    ) -> Iterator[Rows]:
        return iter(states)

    def scores_on(
        self, board: Board, experiment: Experiment, inputs: Sequence[Floats], seed: int
    ) -> list[Floats]:
        self.check(board, experiment)
        states = np.concatenate(list(board.run(experiment, inputs, seed=seed)))
        outputs = board.read_out(experiment, states, self.fit.weights, seed=seed) + self.fit.bias
        parts = np.split(outputs, np.cumsum([len(frames) for frames in inputs])[:-1])
        return [self.decide(part) for part in parts]
