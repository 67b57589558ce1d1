"""The readout of whole sequences."""

from functools import lru_cache

import numpy as np

from luxloop.host.learning.readouts.base import Readout
from luxloop.spec.arrays import Floats
from luxloop.spec.formats import POOLS
from luxloop.spec.registers import ReadoutKind


class PooledReadout(Readout):
    """Its features are the mean state of each third of a sequence, side by side."""

    kind, one_row, fpga_form = "pooled", True, ReadoutKind.POOLED

    def features(self, states: Floats) -> Floats:
        return (_pooling(len(states)) @ states).reshape(1, -1)

    def features_gradient(self, by_features: Floats, states: Floats) -> Floats:
        return _pooling(len(states)).T @ by_features.reshape(POOLS, -1)


@lru_cache(maxsize=1024)
def _pooling(frames: int) -> Floats:
    """Weights that average each third. A frame on a boundary counts in both, pro rata."""
    edges = np.linspace(0, frames, POOLS + 1)[:, None]
    return np.diff(np.clip(edges - np.arange(frames), 0, 1), axis=0) * POOLS / frames
