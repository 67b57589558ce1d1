"""A reservoir with its masks drawn, and how scaled input reaches it on a board."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from luxloop.driver.board import Board
from luxloop.host.learning.reservoirs import Reservoir
from luxloop.host.learning.taps import InputTaps
from luxloop.physics.experiment import Experiment
from luxloop.spec.arrays import Floats


class Draw(NamedTuple):
    """``experiment`` is None with no reservoir. Its input mask has a column for each tap."""

    reservoir: Reservoir
    experiment: Experiment | None

    @property
    def taps(self) -> InputTaps:
        return self.reservoir.input_taps()

    def play(self, board: Board, inputs: Sequence[Floats], seed: int) -> Iterator[Floats]:
        """The states of each sequence, as they arrive."""
        assert self.experiment is not None
        for number, job in enumerate(self.taps.jobs(inputs)):
            yield from board.run(self.experiment, job, seed=seed + number)
