"""A trained readout as the FPGA holds it, and the scores that come back."""

from dataclasses import dataclass

import numpy as np

from luxloop.spec.arrays import Floats, Indices
from luxloop.spec.formats import BIAS_OPERAND, POOLS, VALUES_PER_WORD, ceil_div
from luxloop.spec.registers import ReadoutKind


@dataclass(frozen=True, eq=False)
class LinearReadout:
    """``weights`` has a column for each class, and a row for each feature of each pool.

    A frame's features are its states, and then its inputs if the experiment's readout sees them.
    """

    kind: ReadoutKind
    weights: Floats
    bias: Floats


@dataclass(frozen=True, eq=False)
class Scores:
    """One sequence's result from the board.

    Attributes
    ----------
    winner : the class with the most votes and, among equals, the highest output.
    outputs : the readout's output for each class; for a readout of frames, its mean.
    votes : the share of frames that each class won; 0 unless the readout votes.
    """

    winner: int
    outputs: Floats
    votes: Floats


@dataclass(frozen=True, eq=False)
class HeldReadout:
    """``payload`` is that of a WEIGHTS request. All its weights share one ``unit``."""

    registers: dict[str, int]
    payload: bytes
    unit: float

    @classmethod
    def of(cls, readout: LinearReadout, codes_per_unit: Floats, states: int) -> "HeldReadout":
        """``codes_per_unit`` is for each feature of a frame, of which ``states`` are states."""
        classes = len(readout.bias)
        by_pool = readout.weights.reshape(-1, len(codes_per_unit), classes)
        pools, groups = len(by_pool), ceil_div(classes, VALUES_PER_WORD)
        exact = np.zeros((pools, len(codes_per_unit) + 1, groups * VALUES_PER_WORD))
        exact[:, :-1, :classes] = by_pool / codes_per_unit[:, None]
        exact[:, -1, :classes] = readout.bias / (pools * BIAS_OPERAND)
        step = (float(np.abs(exact).max()) or 1.0) / BIAS_OPERAND
        words = np.rint(exact / step).reshape(pools, -1, groups, VALUES_PER_WORD).swapaxes(1, 2)
        registers = {
            "readout": int(readout.kind),
            "classes": classes,
            "readout_inputs": int(len(codes_per_unit) > states),
        }
        return cls(registers, words.astype("<i2").tobytes(), step * pools / POOLS)

    def decode(self, winner: int, data: bytes, frames: int) -> Scores:
        words: Indices = np.frombuffer(data, "<i8").reshape(-1, 2)
        return Scores(winner, words[:, 0] * (self.unit / frames), words[:, 1] / frames)
