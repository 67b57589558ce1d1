"""Sequences that are too long for the gateware, as passes that overlap.

A pass starts from rest. So each but the first starts early, by a washout in which the reservoir
forgets that it did, and the states of those frames are dropped.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from luxloop.physics.bench import RESIDUE, Bench
from luxloop.physics.experiment import CellularExperiment, DelayExperiment, Experiment
from luxloop.spec.arrays import Codes, Floats
from luxloop.spec.build import Build
from luxloop.spec.cells import UNIT_SHIFT
from luxloop.spec.errors import TooLongError

# Shares of a pass that its washout may take. Past the first, layers are played one at a time.
_WORTH_IT, _MOST = 0.5, 0.9


@dataclass(frozen=True)
class Plan:
    """Passes of ``longest`` frames that overlap by ``washout``; of one layer if ``by_layer``."""

    longest: int
    washout: int
    by_layer: bool = False

    def cut(self, sequences: Sequence[Floats]) -> list[Floats]:
        return [
            frames[start : start + self.longest]
            for frames in sequences
            for start in self._starts(len(frames))
        ]

    def join(self, played: Iterator[Codes], sequences: Sequence[Floats]) -> Iterator[Codes]:
        """The states of each sequence, from those of the passes that `cut` gave."""
        for frames in sequences:
            starts = self._starts(len(frames))
            yield np.concatenate([next(played)[self.washout if start else 0 :] for start in starts])
        # The job ends, and warns of clipping, only when it is asked for more.
        next(played, None)

    def _starts(self, frames: int) -> range:
        return range(0, max(frames - self.washout, 1), self.longest - self.washout)


def longest(experiment: Experiment, build: Build, first_layer: int) -> int:
    """The most frames in a pass."""
    width, layers = experiment.masks[first_layer].shape[1], experiment.layers - first_layer
    return build.max_frames(width=width, layers=layers, nodes=experiment.nodes)


def plan(
    experiment: Experiment,
    bench: Bench,
    build: Build,
    sequences: Sequence[Floats],
    first_layer: int,
) -> Plan | None:
    """None if every sequence fits in one pass. Raises `TooLongError` if no washout would do."""
    most, lengths = longest(experiment, build, first_layer), list(map(len, sequences))
    if max(lengths, default=0) <= most:
        return None
    layers = range(first_layer, experiment.layers)
    frames = washout(experiment, bench, len(layers))
    if frames <= (_WORTH_IT if len(layers) > 1 else _MOST) * most:
        return Plan(most, int(frames))
    if len(layers) > 1:
        for layer in layers:
            plan(up_to(experiment, layer), bench, build, sequences, layer)
        return Plan(most, 0, by_layer=True)
    index = next(index for index, length in enumerate(lengths) if length > most)
    raise TooLongError(index, lengths[index], most, _why_not(experiment, bench, frames))


def washout(experiment: Experiment, bench: Bench, layers: int) -> float:
    """Whole frames until `RESIDUE` is left of the past, in the last of ``layers``; or infinity."""
    if isinstance(experiment, CellularExperiment):
        gain = max(_window_gain(experiment, bench), RESIDUE)
        return math.ceil(math.log(RESIDUE) / math.log(gain)) if gain < 1 else math.inf
    from scipy.special import gammainccinv

    assert isinstance(experiment, DelayExperiment)
    alpha = max(map(abs, (*experiment.alphas, experiment.attenuator_alpha)))
    if alpha >= 1:
        return math.inf
    # Each layer remembers what the last had yet to forget. A chain of equal exponential decays has
    # the tail of a gamma distribution.
    depth = gammainccinv(layers, RESIDUE) / -math.log(RESIDUE)
    samples = depth * bench.emptying_time(alpha) * bench.sample_rate + bench.delay_samples
    return math.ceil(float(samples) / (experiment.nodes * experiment.samples_per_node))


def up_to(experiment: Experiment, layer: int) -> Experiment:
    """``experiment`` with no layer after ``layer``, and the attenuator where it was."""
    assert isinstance(experiment, DelayExperiment)
    return replace(
        experiment,
        masks=experiment.masks[: layer + 1],
        betas=experiment.betas[: layer + 1],
        alpha=experiment.alphas[: layer + 1],
        optical_alpha=experiment.attenuator_alpha,
    )


def _window_gain(experiment: CellularExperiment, bench: Bench) -> float:
    """The most that one step can grow a difference between two runs.

    Weights count by size alone, since rounding to 8 bits keeps differences from cancelling.
    """
    setup = experiment.array_setup()
    weights = np.ldexp(np.abs(setup.weights), setup.weight_shift - UNIT_SHIFT).reshape(3, 3)
    step = sum(
        weight * np.kron(np.eye(experiment.rows, k=down - 1), np.eye(experiment.columns, k=on - 1))
        for (down, on), weight in np.ndenumerate(weights)
    )
    spread = bench.chip.gain_mismatch + bench.chip.drift if experiment.array == "chip" else 0
    return float(np.linalg.norm(step, 2)) * (1 + 2 * spread)


def _why_not(experiment: Experiment, bench: Bench, frames: float) -> str:
    if not isinstance(experiment, CellularExperiment):
        return (
            f"passes cannot be joined, since the loop takes {frames:,} frames to forget: "
            "lower alpha, or match the clock to the nodes if it is not matched yet"
        )
    forgets = "may never forget" if math.isinf(frames) else f"take {frames:,} frames to forget"
    return (
        f"passes cannot be joined, since cells of gain {_window_gain(experiment, bench):.3f} "
        f"{forgets}: use a weaker template, or the chip board, which has no passes"
    )
