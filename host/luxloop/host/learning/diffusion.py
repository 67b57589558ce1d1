"""The readout that the cellular chip computes itself: a mask, and then diffusion to the mean."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from luxloop.boards.opening import Board, board_name
from luxloop.host.learning.readout import Readout
from luxloop.host.learning.reservoirs import CellularReservoir
from luxloop.spec.arrays import Floats
from luxloop.spec.errors import InputError


def check_board(reservoir: object, board: str | Board) -> None:
    if not isinstance(reservoir, CellularReservoir) or board_name(board) != "chip":
        raise InputError("the diffusion readout needs a cellular reservoir on the chip board")


def scores(
    board: Any, experiment: Any, states: Iterable[Floats], readout: Readout, seed: int
) -> Floats:
    kept = list(states)
    products = board.read_out(experiment, np.concatenate(kept), readout.fit.weights, seed=seed)
    parts = np.split(products, np.cumsum([len(frames) for frames in kept])[:-1])
    return np.array([readout.decide(part) for part in parts])
