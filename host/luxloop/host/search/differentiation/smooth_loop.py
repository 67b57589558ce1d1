"""A model of the loop with one value a node, or a few, which can be differentiated.

It keeps the fractional delay, the plant's curve and filters, and the noise. It leaves out the
converters' rounding and a slot's finest detail, so what it finds must be checked on a board.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from luxloop.host.search.differentiation.slot_filters import (
    Filter,
    Spline,
    level_and_slope,
    run_loop,
    run_loop_backward,
)
from luxloop.physics.bench import Bench
from luxloop.physics.experiment import DelayExperiment
from luxloop.physics.loop import NOISE_SAMPLES
from luxloop.physics.responses import Response, Responses
from luxloop.spec.arrays import Floats, Indices

_REACH = 16.0  # of the curve's table, in units of drive; or further, if the DAC goes there
_PULSE_SAMPLES = 1024
# A real fibre is seldom a whole number of slots long, and its echoes then straddle two nodes. One
# value a slot would blur them at every round trip.
_CELLS = 4
_SETTLING_TRIPS, _NEGLIGIBLE = 500, 1e-9


class ForwardPass(NamedTuple):
    """One layer's run: its ``(frames, nodes)`` states, and what their gradient needs."""

    states: Floats
    slopes: Floats
    echoes: Floats
    gain: float
    bounds: Indices


@dataclass(frozen=True, eq=False)
class SmoothLoop:
    """With ``gain = gain_per_alpha * alpha``::

        level = curve(phase + drive(input) + gain * (echo_offset + echo(level) + noise))
        state = state_offset + detector(level) + noise

    Attributes
    ----------
    noise, echo_noise : the rms of a state's and of an echo's; None if it is one and the same.
    room : how far the DAC can go from its rest, in units of drive.
    kept : the weight of each of a slot's cells in its state. The filters work on cells.
    cancels : whether the FPGA cancels the echo of the resting loop, until a sequence's own comes.
    ideal : whether the rest level is taken off.
    """

    curve: Spline
    phase: float
    drive: Filter
    echo: Filter
    detector: Filter
    noise: float
    room: float
    gain_per_alpha: float = 1.0
    echo_offset: float = 0.0
    state_offset: float = 0.0
    echo_noise: float | None = None
    kept: tuple[float, ...] = (1.0,)
    cancels: bool = False
    ideal: bool = False

    @classmethod
    def of(cls, experiment: DelayExperiment, bench: Bench | None, *, ideal: bool) -> "SmoothLoop":
        """From the bench's measured responses if it has any, and else from its plant's equation."""
        if bench and not ideal and (responses := bench.plant.responses(bench)):
            return cls._measured(experiment, bench, responses)
        slot, loop, ideal = experiment.samples_per_node, bench or Bench(), ideal or bench is None
        samples = round(bench.delay_samples, 9) if bench else (experiment.nodes + 1) * slot
        delay, late = divmod(samples, slot)
        # The older slot's echo comes first, so much of it falls on the samples that settle.
        dropped = 0 if ideal else experiment.settle
        older = max(late - dropped, 0) / (slot - dropped)
        equation = loop.plant.node_equation(loop)
        direct, lagged, pole = equation.slot_filter(slot, experiment.settle, ideal=ideal)
        weights = np.array([direct, lagged * (1 - pole) - direct * pole])
        scale = equation.scale if ideal else 1.0
        return cls(
            Spline.of(lambda drives: equation.levels(drives) / scale, _reach(loop)),
            float(experiment.bias),
            Filter(np.ones(1)),
            Filter(np.convolve(weights, [1 - older, older]), max(int(delay), 1), pole),
            Filter(weights, 0, pole),
            0.0 if ideal else loop.noise * _averaging(experiment),
            math.inf if ideal else _room(experiment, loop),
            cancels=experiment.cancel and loop.plant.sums_feedback,
            ideal=ideal,
        )

    @classmethod
    def _measured(cls, experiment: DelayExperiment, bench: Bench, given: Responses) -> "SmoothLoop":
        slot, settle = experiment.samples_per_node, experiment.settle
        sign, rest = bench.plant.operating_point(
            bench, experiment.attenuator_alpha, experiment.bias
        )
        # A node's level holds for the slot as it reaches the curve, which is this much later.
        lag = given.drive.start + int(np.argmax(np.abs(given.drive.taps)))
        trip = math.floor(bench.delay_samples)
        cell, alpha = slot / _CELLS, experiment.attenuator_alpha
        detector = _by_cell(given.detector, lag, cell)
        kept = np.diff(np.maximum(np.linspace(0, slot, _CELLS + 1), settle)) / (slot - settle)
        return cls(
            Spline.of(lambda drives: bench.light * given.curve(drives), _reach(bench)),
            bench.phase + rest,
            _by_cell(given.drive, -lag, cell),
            _by_cell(given.feedback, trip, cell),
            detector._replace(weights=sign * detector.weights),
            bench.noise * _averaging(experiment),
            _room(experiment, bench),
            gain_per_alpha=bench.alpha_at(bench.attenuation(alpha)) / alpha if alpha else 1.0,
            echo_offset=given.echo_offset,
            state_offset=sign * given.adc_offset,
            echo_noise=given.feedback_noise * math.sqrt(NOISE_SAMPLES / cell),
            kept=tuple(kept),
            cancels=experiment.cancel,
        )

    def forward(
        self, alpha: float, drive: Floats, starts: Indices, random: np.random.Generator | None
    ) -> ForwardPass:
        """Sequence ``n`` is frames ``starts[n]`` to ``starts[n + 1]``, and begins at rest.

        With no ``random``, there is no noise.
        """
        cells = len(self.kept)
        bounds, gain = starts * drive.shape[1] * cells, self.gain_per_alpha * alpha
        rest, level, resting_echo = self._rest(0.0 if self.cancels else gain)
        noise, echo_noise = self._noises(drive.size, random)
        added = echo_noise
        if self.cancels and abs(resting_echo) > _NEGLIGIBLE:
            returning = Filter(np.array([resting_echo]), self.echo.start)
            added, resting_echo = added + returning.apply(np.ones(drive.size * cells), bounds), 0.0
        total = self.drive.apply(np.repeat(drive, cells), bounds) + gain * added
        levels, slopes, echoes = run_loop(
            total, bounds, tuple(self.curve), rest, gain, tuple(self.echo)
        )
        states = self.detector.apply(levels, bounds).reshape(-1, cells) @ np.array(self.kept)
        states += noise + (self.state_offset + self.detector.dc_gain * level)
        echoes += added + resting_echo
        return ForwardPass(states.reshape(drive.shape), slopes, echoes, gain, bounds)

    def backward(self, run: ForwardPass, by_states: Floats) -> tuple[Floats, float]:
        """From a loss's gradient with respect to the states, those for the drive and for alpha."""
        by_cells = np.outer(by_states, self.kept).ravel()
        by_levels = self.detector.transposed(by_cells, run.bounds).copy()
        by_total = run_loop_backward(by_levels, run.slopes, run.bounds, run.gain, tuple(self.echo))
        by_drive = self.drive.transposed(by_total, run.bounds).reshape(*by_states.shape, -1)
        return sum(np.moveaxis(by_drive, -1, 0), np.zeros(())), self.gain_per_alpha * float(
            by_total @ run.echoes
        )

    def _rest(self, gain: float) -> tuple[float, float, float]:
        """The drive, the level and the echo of the loop when it is left alone."""
        drive, level, echo, passed = self.phase, 0.0, 0.0, self.echo.dc_gain
        for _ in range(0 if self.ideal else _SETTLING_TRIPS):
            level = level_and_slope(tuple(self.curve), drive)[0]
            echo = self.echo_offset + passed * level
            drive, before = self.phase + gain * echo, drive
            if abs(drive - before) < _NEGLIGIBLE:
                break
        return drive, level, echo

    def _noises(self, count: int, random: np.random.Generator | None) -> tuple[Floats, Floats]:
        if random is None or not (self.noise or self.echo_noise):
            return np.zeros(()), np.zeros(())
        draws = random.standard_normal(count, np.float32)
        if self.echo_noise is None:
            return self.noise * draws, self.noise * np.roll(draws, self.echo.start)
        own = random.standard_normal(count * len(self.kept), np.float32)
        return self.noise * draws, self.echo_noise * own


def _by_cell(response: Response, delay: int, cell: float) -> Filter:
    """``response`` and a further ``delay``, for signals with one value in ``cell`` samples."""
    before = max(-response.start, 0)
    impulse = response.apply(np.eye(1, before + _PULSE_SAMPLES, before)[0])
    times = (np.arange(len(impulse)) + delay - before) / cell
    places = np.arange(math.floor(times[0]) - 1, math.floor(times[-1]) - 1)
    # Keys's cubic shares each sample among four cells, and unlike a straight line adds no blur.
    x = np.minimum(np.abs(places[:, None] - times), 2)
    shares = np.where(x < 1, (1.5 * x - 2.5) * x**2 + 1, ((2.5 - 0.5 * x) * x - 4) * x + 2)
    slowest = response.high_pass if response.high_pass < 1 else response.low_pass
    return Filter.of(shares @ impulse, int(places[0]), slowest**cell)


def _averaging(experiment: DelayExperiment) -> float:
    return math.sqrt(NOISE_SAMPLES / (experiment.samples_per_node - experiment.settle))


def _room(experiment: DelayExperiment, bench: Bench) -> float:
    rest = bench.plant.operating_point(bench, experiment.attenuator_alpha, experiment.bias)[1]
    # The FPGA's own echoes go through the DAC too, and one that is cancelled is as large.
    echo = abs(experiment.attenuator_alpha)
    room = bench.dac_limit_code / bench.dac_codes_per_radian - abs(rest)
    return room / (1 + echo) if room < 1 + echo else room - echo


def _reach(bench: Bench) -> float:
    return max(_REACH, 2 * math.pi + bench.dac_limit_code / bench.dac_codes_per_radian)
