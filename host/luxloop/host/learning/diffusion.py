"""The readout that the cellular chip computes itself: a mask, and then diffusion to the mean."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from luxloop.host.board.opening import Board, board_name
from luxloop.host.learning.readout import Readout
from luxloop.host.learning.reservoirs import CellularReservoir
from luxloop.spec.arrays import Floats
from luxloop.spec.errors import InputError

_SAMPLE_FRAMES = 2000


def check_board(reservoir: object, board: str | Board) -> None:
    if not isinstance(reservoir, CellularReservoir) or board_name(board) != "chip":
        raise InputError("the diffusion readout needs a cellular reservoir on the chip board")


def with_cost(
    board: Any, experiment: Any, states: Iterable[Floats], seed: int
) -> tuple[Iterator[Floats], Callable[[Floats], float]]:
    """``states``, and the squared error that the chip's 8 bits add to a set of weights on them.

    Large weights that cancel are what a weak ridge gives, and what the chip cannot compute.
    """
    kept = list(states)
    frames = np.concatenate(kept)
    sample = frames[:: -(-len(frames) // _SAMPLE_FRAMES)]

    def cost(weights: Floats) -> float:
        computed = board.read_out(experiment, sample, weights, seed=seed)
        return float(np.mean((computed - sample @ weights) ** 2))

    return iter(kept), cost


def scores(
    board: Any, experiment: Any, states: Iterable[Floats], readout: Readout, seed: int
) -> Floats:
    kept = list(states)
    products = board.read_out(experiment, np.concatenate(kept), readout.fit.weights, seed=seed)
    parts = np.split(products, np.cumsum([len(frames) for frames in kept])[:-1])
    return np.array([readout.decide(part) for part in parts])
