"""Runs one job on two boards, and compares what they send back word by word."""

from dataclasses import dataclass

import numpy as np

from luxloop.driver.driver import Driver
from luxloop.driver.program import Sequences
from luxloop.physics.experiment import Experiment
from luxloop.support.progress import track


@dataclass(frozen=True)
class Comparison:
    """The sequences and state words that were compared, and how many words differed."""

    sequences: int
    words: int
    mismatches: int
    first_mismatch: str | None


def compare_boards(
    reference: Driver, other: Driver, experiment: Experiment, sequences: Sequences, *, seed: int
) -> Comparison:
    """Run a job on both boards with the same seed, and count the state words that differ."""
    runs = (board.run_codes(experiment, sequences, seed=seed) for board in (reference, other))
    pairs = track(zip(*runs, strict=True), f"Playing on {other.name}", len(sequences))
    words = mismatches = 0
    first = None
    for index, (expected, found) in enumerate(pairs):
        frames, columns = np.nonzero(expected != found)
        words += expected.size
        mismatches += len(frames)
        if len(frames) and first is None:
            # The earliest in time, which is the cause of the rest: layers are played in turn.
            earliest = np.argmin(columns // experiment.nodes)
            frame, column = frames[earliest], columns[earliest]
            layer, node = divmod(column, experiment.nodes)
            first = (
                f"First mismatch, counting from 0: sequence {index}, layer {layer}, "
                f"frame {frame}, node {node}: {expected[frame, column]} on {reference.name}, "
                f"{found[frame, column]} on {other.name}."
            )
    return Comparison(len(sequences), words, mismatches, first)
