"""Plays a job in batches, probes the bench after each, and follows the bias as it drifts."""

import math
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from luxloop.driver.clipping import Clipping
from luxloop.driver.monitoring import probe
from luxloop.driver.player import Player
from luxloop.driver.program import Program, scope_program
from luxloop.physics.bench import Bench
from luxloop.spec.arrays import Floats
from luxloop.spec.errors import DriftError, LuxloopWarning
from luxloop.spec.formats import GAP_BITS

# Radians that the bias may move between two probes. The states then move by about their noise.
_DRIFT_TOLERANCE = 0.01
_WORTH_TELLING = 0.2
_FIRST_BATCH, _LARGEST_BATCH = 1 << 22, 1 << 26  # samples
_LONGEST_GAP = (1 << GAP_BITS) - 1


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
    prober = _Prober(player, bench, program)
    moved, _ = prober.bias_error(bench)
    if abs(moved) > _WORTH_TELLING:
        message = f"the bias is {moved:+.1f} rad from its calibration, and has been corrected"
        warnings.warn(message, LuxloopWarning, stacklevel=2)
    while first < len(lengths):
        bench = replace(bench, phase=bench.phase + moved)
        program = compile_for(bench)
        end = max(int(np.searchsorted(starts, starts[first] + size, "right")) - 1, first + 1)
        results = list(player.play(program, sequences[first:end], first_layer))
        moved, error = prober.bias_error(bench)
        tolerance = max(_DRIFT_TOLERANCE, 6 * error)
        growth = min(tolerance / (2 * abs(moved) + 1e-9), 4)
        size = min(max(starts[end] - starts[first], size * (growth > 1)) * growth, _LARGEST_BATCH)
        if abs(moved) <= tolerance:
            yield from results
            first = end
        elif end == first + 1:
            raise DriftError(
                f"the bias moved by {abs(moved):.3f} rad in the course of one "
                "sequence, which is too fast to correct"
            )


class _Prober:
    """Probes at mid-slope, with the attenuator and the cancelling of a job's ``program``."""

    def __init__(self, player: Player, bench: Bench, program: Program) -> None:
        self._player, self._calibrated, self._program = player, bench, program
        self._decibels = program.decibels or 0.0
        self._alpha = abs(bench.alpha_at(self._decibels))
        # The job's own gap may have been set too short to empty the loop.
        needed = program.settings["cancel"] and bench.plant.cancelling_time(bench, self._alpha)
        needed = min((needed or bench.emptying_time(self._alpha)) * bench.sample_rate, _LONGEST_GAP)
        self._gap = max(program.settings["gap"], math.ceil(needed))
        self._own = None if bench.plant.has_twin else probe.own_reference(bench, self._play)

    def bias_error(self, bench: Bench) -> tuple[float, float]:
        """By how many radians the phase is past ``bench.phase``, and the error of that."""
        adc = self._play(bench)
        if self._own is None:
            reading = probe.read_by_twin(bench, self._calibrated, self._decibels, adc)
        else:
            reading = probe.read(self._own, adc)
        probe.check(reading, bench.plant.delivered_alpha(bench, self._alpha))
        error = float(reading.errors[0])
        return reading.bias * (abs(reading.bias) > 3 * error), error

    def _play(self, bench: Bench) -> Floats:
        build = self._player.link.build
        rest, codes = probe.probe_codes(bench, self._decibels, build.longest_capture)
        changes = {"feedback0": 0, "offset": rest, "gap": self._gap}
        program, frames = scope_program(codes - rest, self._program.settings | changes, build)
        ((words, clipping),) = self._player.play(program, [frames], 0)
        clipping.check(self._program)
        return program.samples(words)[: len(codes)].astype(np.float64)
