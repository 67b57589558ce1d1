"""Generation: a readout whose outputs are the reservoir's next inputs."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from luxloop.driver.board import Board
from luxloop.driver.streams import FrameReadout, StreamJob
from luxloop.host.learning.draw import Draw
from luxloop.host.learning.past_inputs import Window
from luxloop.host.learning.ridge import FoldedRidge, RidgeFit
from luxloop.host.learning.targets import Targets
from luxloop.physics.experiment import DelayExperiment
from luxloop.spec.arrays import Floats
from luxloop.spec.errors import InputError
from luxloop.spec.formats import ceil_div
from luxloop.spec.streams import OUTPUTS, feedback_samples

# A ridge strength is the variance of a noise on the states. The readout must put up with its own
# errors coming back, so it is trained for at least this much, even on a quiet bench.
LEAST_STRENGTH = 1e-6
_HARMLESS_ERROR, _MOST_JITTER = 0.003, 0.01  # in standard deviations of the input
LONGEST_WARM_UP = 100  # steps of history that are insisted on
_FURTHEST = 32.0  # standard deviations, at which the FPGA's inputs saturate


def is_next_step(series: Sequence[Floats], targets: Sequence[Floats]) -> bool:
    """Whether each step's targets are the next step's inputs."""
    return all(
        x.shape == y.shape and np.allclose(x[1:], y[:-1], rtol=0, atol=1e-6 * np.ptp(x, axis=0))
        for x, y in zip(series, targets, strict=True)
    )


class GeneratorTraining:
    """Fits the next scaled input to the present one and the states, as those stream past."""

    def __init__(
        self, board: Board | None, draw: Draw, inputs: Sequence[Floats], targets: Targets
    ) -> None:
        self._board, self._draw, self._inputs, self._targets = board, draw, inputs, targets
        self._regression = FoldedRidge(outputs=inputs[0].shape[1])
        self._nodes = _nodes_in_time(board, draw, inputs[0].shape[1])

    def watch(self, states: Iterable[Floats]) -> Iterator[Floats]:
        for index, each in enumerate(states):
            self._targets[index : index + 1].gather([self._rows(each, index)], self._regression)
            yield each

    def solve(self, seed: int) -> tuple[RidgeFit, Floats]:
        """The fit, and its Gram matrix.

        A readout that only ever saw true inputs does not pull a stray one back. So one with a
        sizeable error is trained again, on inputs that are off by about as much.
        """
        strengths = np.unique(self._targets.strengths.clip(LEAST_STRENGTH))
        fit, board = self._regression.solve(strengths), self._board
        if board is None or board.plays_in_shots or fit.loss < _HARMLESS_ERROR**2:
            return fit, self._regression.gram()
        random, size = np.random.default_rng(seed), min(1.5 * fit.loss**0.5, _MOST_JITTER)
        self._inputs = [each + random.normal(0, size, each.shape) for each in self._inputs]
        states = enumerate(self._draw.play(board, self._inputs, seed))
        rows = (self._rows(each, index) for index, each in states)
        regression = self._targets.gather(rows)
        return regression.solve(strengths), regression.gram()

    def _rows(self, states: Floats, index: int) -> Window:
        return Window(self._inputs[index], 1, states=states[:, : self._nodes])


def _nodes_in_time(board: Board | None, draw: Draw, channels: int) -> int | None:
    """The first nodes, whose states are back before the next frame must start; None for all.

    Only an FPGA that can close the loop is in such a hurry.
    """
    experiment, build, bench = draw.experiment, board and board.gateware, board and board.bench
    if not (isinstance(experiment, DelayExperiment) and build and bench and build.streams):
        return None
    late = ceil_div(feedback_samples(build, bench.latency), experiment.samples_per_node)
    fits = experiment.layers == draw.taps.count == 1 and channels <= OUTPUTS
    return experiment.nodes - late if fits and 2 * late <= experiment.nodes else None


def fed_back_job(draw: Draw, fit: RidgeFit, history: Floats, steps: int) -> StreamJob:
    """Its last ``steps`` outputs follow ``history``."""
    inputs = draw.taps.apply(np.pad(history, ((0, steps - 1), (0, 0))))
    weights, through = np.split(fit.weights, [-len(fit.bias)])
    readout = FrameReadout(weights, fit.bias, np.zeros(len(weights)))
    return StreamJob(inputs, readout, free=steps - 1, through=through)


def generate_from_host(
    board: Board | None, draw: Draw, fit: RidgeFit, history: Floats, steps: int, seed: int
) -> Floats:
    """Each step is a job, which replays as many rows as ``history`` has."""
    if board is not None and board.plays_in_shots:
        raise InputError(
            f"the {board.name} board plays whole waveforms, and cannot feed an output back: "
            "generate on the twin, or on an FPGA"
        )
    rows = np.pad(history.astype(np.float64), ((0, steps), (0, 0)))
    nodes = len(fit.weights) - len(fit.bias)
    for step in range(steps):
        past = rows[step : step + len(history)].clip(-_FURTHEST, _FURTHEST)
        (states,) = draw.play(board, [past], seed + step) if board else [draw.taps.apply(past)]
        rows[step + len(history)] = fit.outputs(np.r_[states[-1, :nodes], past[-1]])
    return rows[len(history) :]
