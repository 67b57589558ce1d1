"""The delay reservoirs that suit recordings, and sequences with few channels.

See `docs/speech.md` and `docs/trained-masks.md`.
"""

import math
from collections.abc import Sequence
from statistics import median
from typing import Any

import numpy as np

from luxloop.driver.board import Board
from luxloop.host import defaults
from luxloop.host.learning.recordings import front_end_of
from luxloop.host.learning.setup import Setup
from luxloop.host.learning.taps import InputTaps
from luxloop.physics.bench import Bench
from luxloop.spec.arrays import Floats
from luxloop.spec.errors import LimitError

_MOST_CHANNELS = 30
_NODES = (600, 400, 300, 200, 128, 100, 64, 50, 32, 16)
_INPUTS = (128, 64, 32, 16, 8)
_TAPS = (9, 7, 5, 3, 2)
# Fewer taps are better than fewer spacings than this.
_ENOUGH_SPACINGS = 4
_SPAN = 0.75  # of the median length: how far back the widest filter reaches


def usual_filters(sequences: Sequence[Floats]) -> str | None:
    """The kind of input mask that this data gets if the reservoir's design is left open."""
    if front_end_of(sequences[0]) is not None:
        return "spectral"
    # With few channels, a sequence's class must lie in its course, not in its frames one by one.
    channels = int(sequences[0].shape[1])
    has_few = channels <= _MOST_CHANNELS and median(map(len, sequences)) >= 2 * channels
    return "kernels" if has_few else None


def spectral_design(
    sequences: Sequence[Floats], setup: Setup, board: Board, taps: int | None
) -> dict[str, Any]:
    """Settings for one layer of filters, with the channels binned until the taps fit the board."""
    usual = _one_layer(defaults.FOR_RECORDINGS, defaults.SPECTRAL_NODE_BIAS_PER_BETA, setup, board)
    channels, count = sequences[0].shape[1], taps or usual["taps"]
    widths = range(usual["binning"], channels)
    fitting = (n for n in widths if takes(board, count * -(-channels // n) + 1, 1))
    return usual | {"binning": next(fitting, 1)}


def kernel_design(
    sequences: Sequence[Floats], setup: Setup, board: Board, taps: int | None
) -> dict[str, Any]:
    """Settings for one layer of filters, with taps that suit the sequences' length."""
    usual = _one_layer(defaults.FOR_FEW_CHANNELS, defaults.NODE_BIAS_PER_BETA, setup, board)
    inputs = next((n for n in _INPUTS if takes(board, n, 1)), 1)
    lags = (inputs - 1) // sequences[0].shape[1]
    chosen = _taps(median(map(len, sequences)), lags, _TAPS if taps is None else [taps])
    return usual | {"taps": chosen.count, "tap_spacing": list(chosen.spacings)}


DESIGNS = {"kernels": kernel_design, "spectral": spectral_design}


def _one_layer(
    settings: dict[str, Any], node_bias_per_beta: float, setup: Setup, board: Board
) -> dict[str, Any]:
    """``settings``, as large as the board takes and within the DAC's limit."""
    usual = {**settings, **setup.plant.label_defaults}
    if "beta" not in setup.plant.label_defaults:
        room = _dac_room(setup.known_bench or Bench()) / _dac_room(Bench())
        usual["beta"] = float(f"{usual['beta'] * min(room, 1):.2g}")
    nodes = next((n for n in _NODES if n <= usual["nodes"] and takes(board, 1, n)), 1)
    return usual | {"nodes": nodes, "node_bias": round(node_bias_per_beta * usual["beta"], 4)}


def _taps(frames: float, most_lags: int, counts: Sequence[int]) -> InputTaps:
    """The first of ``counts`` that leaves room for enough spacings, in a geometric series."""
    chosen = InputTaps.of(counts[0] if len(counts) == 1 else 1, 1)
    for count in (each for each in counts if 1 < each <= min(most_lags, frames)):
        widest = max(_SPAN * frames / (count - 1), 1)
        most = math.ceil(2 * math.log2(widest)) + 1
        for steps in range(most, 0, -1):
            spacings = np.unique(np.geomspace(widest, 1, steps).round().astype(int))
            chosen = InputTaps(count, tuple(spacings.tolist()))
            if len(chosen.lags) <= most_lags:
                break
        if steps >= min(most, _ENOUGH_SPACINGS):
            break
    return chosen


def _dac_room(bench: Bench) -> float:
    return bench.dac_limit_code / bench.dac_codes_per_radian


def takes(board: Board, inputs: int, nodes: int) -> bool:
    """Whether it holds one layer of this size."""
    try:
        board.check_size(inputs=inputs, layers=1, nodes=nodes)
    except LimitError:
        return False
    return True
