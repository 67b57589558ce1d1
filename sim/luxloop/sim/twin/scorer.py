"""The twin's readout on the FPGA. `luxloop.spec.formats` states its sums."""

from collections.abc import Mapping

import numpy as np

from luxloop.spec.arrays import Codes
from luxloop.spec.formats import BIAS_OPERAND, POOLS, VALUES_PER_WORD, ceil_div
from luxloop.spec.registers import ReadoutKind


class Scorer:
    """``memory`` is the words that were uploaded: by pool, by eight classes, and by feature."""

    def __init__(self, settings: Mapping[str, int], memory: Codes) -> None:
        self._kind, classes = settings["readout"], settings["classes"]
        self._inputs = settings["inputs"] * settings["readout_inputs"]
        pools = POOLS if self._kind == ReadoutKind.POOLED else 1
        features = settings["layers"] * settings["nodes"] + self._inputs + 1
        shape = pools, ceil_div(classes, VALUES_PER_WORD), features, VALUES_PER_WORD
        words = memory.ravel()[: np.prod(shape)].reshape(shape)
        weights = words.transpose(0, 2, 1, 3).reshape(pools, features, -1)[:, :, :classes]
        # Doubles hold a frame's sums exactly, and BLAS is fast.
        self._weights = np.ascontiguousarray(weights, np.float64)

    def score(self, states: Codes, inputs: Codes) -> tuple[int, bytes]:
        """The winner, and a word for each class with its total and its votes."""
        frames, (pools, _, classes) = len(inputs), self._weights.shape
        bias = np.full((frames, 1), float(BIAS_OPERAND))
        features = np.concatenate([*states, inputs[:, : self._inputs], bias], axis=1)
        outputs = (features @ self._weights).astype(np.int64)
        ticks = np.arange(POOLS * frames)
        totals = outputs[ticks * pools // len(ticks), ticks // POOLS].sum(axis=0)
        votes = np.zeros(classes, np.int64)
        if self._kind == ReadoutKind.VOTE:
            votes = np.bincount(outputs[0].argmax(axis=1), minlength=classes)
        winner = np.lexsort((-totals, -votes))[0]
        return int(winner), np.column_stack([totals, votes]).astype("<i8").tobytes()
