"""What the searches over masks share: quantised candidates, and stopping on held-out data."""

import math
from collections.abc import Iterable, Sequence

import numpy as np

from luxloop.driver.program import quantise_mask
from luxloop.host.search.objective import Candidate
from luxloop.physics.experiment import Experiment
from luxloop.spec.arrays import Floats


class MaskSpace:
    """The weights of some layers' masks as one vector, each mask in units of its rms weight."""

    def __init__(self, experiment: Experiment, layers: Sequence[int]) -> None:
        self._masks = {layer: experiment.masks[layer] for layer in layers}
        self._units = {n: float(np.sqrt(np.mean(m**2))) or 1.0 for n, m in self._masks.items()}
        self.start = _joined(m.ravel() / self._units[n] for n, m in self._masks.items())

    def masks(self, vector: Floats) -> dict[int, Floats]:
        parts = np.split(
            vector, np.cumsum([mask.size for mask in self._masks.values()], dtype=int)
        )[:-1]
        return {
            layer: part.reshape(mask.shape) * self._units[layer]
            for (layer, mask), part in zip(self._masks.items(), parts, strict=True)
        }

    def gradient(self, by_layer: dict[int, Floats]) -> Floats:
        """A gradient for each mask, as the gradient for the vector."""
        return _joined(by_layer[n].ravel() * unit for n, unit in self._units.items())

    def candidate(self, vector: Floats) -> Candidate:
        """The masks just as the FPGA would hold them."""
        held = {layer: quantise_mask(mask) for layer, mask in self.masks(vector).items()}
        return Candidate(masks={layer: codes * step for layer, (codes, step) in held.items()})


def _joined(parts: Iterable[Floats]) -> Floats:
    return np.concatenate([np.empty(0), *parts])


class EarlyStop:
    """Keeps the candidate with the lowest held-out loss, until ``patience`` others fail to beat it.

    So many weights can fit the searched sequences ever better, while the rest get worse.
    """

    def __init__(self, patience: int) -> None:
        self.best = Candidate()
        self._lowest = math.inf
        self.wait_for(patience)

    def wait_for(self, patience: int) -> None:
        self._patience = self._left = patience

    def should_stop(self, candidate: Candidate, held_out_loss: float) -> bool:
        self._left -= 1
        if held_out_loss < self._lowest:
            self.best, self._lowest, self._left = candidate, held_out_loss, self._patience
        return self._left <= 0
