"""Plays a job in batches, probes the bench after each, and follows the bias as it drifts."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from luxloop.driver import probe
from luxloop.driver.clipping import Clipping
from luxloop.driver.player import Player
from luxloop.driver.program import Program, scope_program
from luxloop.physics.bench import Bench
from luxloop.spec.errors import DriftError, LuxloopWarning

# Radians that the bias may move between two probes. The states then move by about their noise.
_DRIFT_TOLERANCE = 0.01
_WORTH_TELLING = 0.2
_FIRST_BATCH, _LARGEST_BATCH = 1 << 22, 1 << 26  # samples


def play_watched(
    player: Player,
    bench: Bench,
    compile_for: Callable[[Bench], Program],
    sequences: Sequence[Any],
    first_layer: int,
) -> Iterator[tuple[Any, Clipping]]:
    """As `Player.play`. A batch's results are held back until the probe after it has passed."""
    program = compile_for(bench)
    layers = len(program.masks) - first_layer
    frame = program.settings["nodes"] * program.settings["samples_per_node"]
    lengths = np.array([len(frames) for frames in sequences])
    starts = np.cumsum([0, *(layers * (lengths * frame + program.settings["gap"]))])
    first, size = 0, float(_FIRST_BATCH)
    moved = _bias_error(player, bench, program)
    if abs(moved) > _WORTH_TELLING:
        message = f"the bias is {moved:+.1f} rad from its calibration, and has been corrected"
        warnings.warn(message, LuxloopWarning, stacklevel=2)
    while first < len(lengths):
        bench = replace(bench, phase=bench.phase + moved)
        program = compile_for(bench)
        end = max(int(np.searchsorted(starts, starts[first] + size, "right")) - 1, first + 1)
        results = list(player.play(program, sequences[first:end], first_layer))
        moved = _bias_error(player, bench, program)
        growth = min(_DRIFT_TOLERANCE / (2 * abs(moved) + 1e-9), 4)
        size = min(max(starts[end] - starts[first], size * (growth > 1)) * growth, _LARGEST_BATCH)
        if abs(moved) <= _DRIFT_TOLERANCE:
            yield from results
            first = end
        elif end == first + 1:
            raise DriftError(
                f"the modulator's bias moved by {abs(moved):.3f} rad in the course of one "
                "sequence, which is too fast to correct"
            )


def _bias_error(player: Player, bench: Bench, of: Program) -> float:
    offset = of.settings["offset"]
    codes = probe.probe_codes(bench, offset)
    program, frames = scope_program(codes, of.settings | {"feedback0": 0}, player.link.build)
    ((words, clipping),) = player.play(program, [frames], 0)
    clipping.check(of)
    alpha = bench.alpha_at(of.decibels or 0.0)
    return probe.bias_error(bench, offset, alpha, program.samples(words)[: len(codes)])
