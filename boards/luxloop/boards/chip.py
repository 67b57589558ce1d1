"""``chip``: the cellular chip's model alone, without the gateware and its limits."""

from collections.abc import Iterator

import numpy as np

from luxloop.boards.kind import BoardKind, Request
from luxloop.driver.board import Board
from luxloop.driver.program import Sequences
from luxloop.physics.bench import Bench
from luxloop.physics.experiment import Experiment
from luxloop.sim.cells.ace16k import Ace16k
from luxloop.spec.arrays import Floats
from luxloop.spec.cells import HIGHEST, UNIT_SHIFT, ArraySetup

_UNIT = 1 << UNIT_SHIFT
# Diffusion lasts this many time constants, which leaves under 1 % of the slowest ripple.
_DIFFUSION_TIME = 5.0
_MAX_GAIN = 8.0  # that of the largest template weight


class ChipBoard(Board):
    """Masks the input in floating point, and steps a window of any size up to the whole chip."""

    name = twin = "chip"
    has_diffusion_readout = True
    bench: Bench

    def __init__(self, bench: Bench | None = None) -> None:
        self.bench = bench or Bench()

    def check(self, experiment: Experiment, sequences: Sequences, *, first_layer: int = 0) -> None:
        self._make_array(experiment, seed=0)

    def run(
        self, experiment: Experiment, sequences: Sequences, *, seed: int, first_layer: int = 0
    ) -> Iterator[Floats]:
        array, setup, offset = self._make_array(experiment, seed)
        mask = experiment.betas[0] * setup.pixel_codes_per_unit * experiment.masks[0].T
        for frames in sequences:
            pixels = np.clip(np.rint(frames @ mask) + offset, -_UNIT, HIGHEST).astype(np.int16)
            array.clear()
            yield array.step(pixels) / _UNIT

    def read_out(
        self, experiment: Experiment, states: Floats, weights: Floats, *, seed: int
    ) -> Floats:
        array, setup, _ = self._make_array(experiment, seed)
        per_code = (np.abs(weights).max(axis=0) + 1e-300) / HIGHEST
        masks = np.rint(weights / per_code).T.astype(np.int16)
        codes = np.rint(states * _UNIT).astype(np.int16)
        read = array.weigh_and_diffuse(codes, masks, _MAX_GAIN, _DIFFUSION_TIME)
        return read * per_code * setup.cells / _MAX_GAIN  # type: ignore[no-any-return]

    def _make_array(self, experiment: Experiment, seed: int) -> tuple[Ace16k, ArraySetup, int]:
        """Return the configured chip model, its set-up, and the pixels' offset."""
        chip, setup, offset = experiment.cells(self.bench)
        array = Ace16k(chip, seed=seed)
        array.set_up(setup)
        return array, setup, offset


class ChipKind(BoardKind):
    name, has_diffusion_readout, is_shareable = "chip", True, True

    def open(self, request: Request) -> Board:
        return ChipBoard(request.true_bench)
