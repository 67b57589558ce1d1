"""The readouts that are trained on every frame."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from luxloop.host.learning.linear.past_inputs import Window
from luxloop.host.learning.linear.targets import Rows
from luxloop.host.learning.readouts.base import Readout
from luxloop.physics.experiment import Experiment
from luxloop.spec.arrays import Floats
from luxloop.spec.registers import ReadoutKind

# Small enough that it only ever settles a tied vote.
_TIE_BREAK = 1e-6


class MeanReadout(Readout):
    """A class scores its mean output."""

    kind, fpga_form = "mean", ReadoutKind.MEAN


class VoteReadout(Readout):
    """A class scores the share of frames that it wins."""

    kind, fpga_form = "vote", ReadoutKind.VOTE

    def decide(self, outputs: Floats) -> Floats:
        wins = np.bincount(outputs.argmax(axis=1), minlength=outputs.shape[1])
        return self.combine(outputs.mean(axis=0), wins / len(outputs))

    def combine(self, mean: Floats, votes: Floats) -> Floats:
        return votes + _TIE_BREAK * np.tanh(mean)


class StepReadout(Readout):
    """Each frame has outputs of its own. Beside the states, it sees the last ``window`` inputs."""

    kind, by_frame = "step", True

    def __init__(self, window: int = 0) -> None:
        self.window = window

    def rows(
        self, experiment: Experiment | None, states: Iterable[Floats], inputs: Sequence[Floats]
    ) -> Iterator[Rows]:
        if not self.window:
            return super().rows(experiment, states, inputs)
        return (Window(x, self.window, states=s) for s, x in zip(states, inputs, strict=True))

    def features_gradient(self, by_features: Floats, states: Floats) -> Floats:
        return by_features[:, : states.shape[1]]

    def decide(self, outputs: Floats) -> Floats:
        return outputs
