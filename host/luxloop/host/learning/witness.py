"""What a model answered to made-up input, by which a change in a user's own plant shows."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from luxloop.host.learning.input_range import InputRange
from luxloop.spec.arrays import Floats

# Gives a model's outputs for some scaled sequences and a seed.
Outputs = Callable[[Sequence[Floats], int], Floats]
_SEQUENCES, _FRAMES = 8, 24


@dataclass(frozen=True, eq=False)
class Witness:
    """A file keeps only the name of such a plant, so there is no twin of it to compare with."""

    inputs: Floats
    outputs: Floats

    @classmethod
    def take(cls, outputs: Outputs, trusted: InputRange) -> Self:
        shape = _SEQUENCES, _FRAMES, len(trusted.low)
        inputs = np.random.default_rng(0).uniform(trusted.low, trusted.high, shape)
        return cls(inputs, outputs(list(inputs), 0))

    def moved(self, outputs: Outputs) -> Floats:
        """The squared moves of the outputs, less a generous share for the plant's noise."""
        now = outputs(list(self.inputs), 0)
        if np.array_equal(now, self.outputs):
            return np.zeros_like(now)
        return (now - self.outputs) ** 2 - 2 * (now - outputs(list(self.inputs), 1)) ** 2

    def as_stored(self) -> dict[str, Floats]:
        return {"witness_inputs": self.inputs, "witness_outputs": self.outputs}

    @classmethod
    def from_stored(cls, arrays: Mapping[str, Any]) -> Self | None:
        if "witness_inputs" not in arrays:
            return None
        return cls(arrays["witness_inputs"], arrays["witness_outputs"])
