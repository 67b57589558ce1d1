"""A model of the loop with one value a node, which can be differentiated.

It keeps the fractional delay, the plant's curve and filters, and the noise. It leaves out the
converters' rounding and what happens within a slot, so what it finds must be checked on a board.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from luxloop.host.search.slot_filters import (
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
_SETTLING_TRIPS, _NEGLIGIBLE = 500, 1e-9


class Pass(NamedTuple):
    """One layer's run: its ``(frames, nodes)`` states, and what their gradient needs."""

    states: Floats
    slopes: Floats
    echoes: Floats
    gain: float
    bounds: Indices


@dataclass(frozen=True, eq=False)
class SmoothLoop:
    """With ``gain = polarity * alpha``::

        level = curve(phase + drive(input) + gain * (echo_offset + echo(level) + noise))
        state = state_offset + detector(level) + noise

    Attributes
    ----------
    noise, echo_noise : the rms of a state's and of an echo's; None if it is one and the same.
    room : how far the DAC can go from its rest, in units of drive.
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
    polarity: float = 1.0
    echo_offset: float = 0.0
    state_offset: float = 0.0
    echo_noise: float | None = None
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
        detector = _by_slot(given.detector, lag, slot, settle)
        return cls(
            Spline.of(lambda drives: bench.light * given.curve(drives), _reach(bench)),
            bench.phase + rest,
            _by_slot(given.drive, -lag, slot, settle),
            _by_slot(given.feedback, trip, slot, settle),
            detector._replace(weights=sign * detector.weights),
            bench.noise * _averaging(experiment),
            _room(experiment, bench),
            polarity=math.copysign(1, bench.loop_gain * experiment.attenuator_alpha),
            echo_offset=given.echo_offset,
            state_offset=sign * given.adc_offset,
            echo_noise=given.feedback_noise * _averaging(experiment),
            cancels=experiment.cancel,
        )

    def forward(
        self, alpha: float, drive: Floats, starts: Indices, random: np.random.Generator | None
    ) -> Pass:
        """Sequence ``n`` is frames ``starts[n]`` to ``starts[n + 1]``, and begins at rest.

        With no ``random``, there is no noise.
        """
        bounds, gain = starts * drive.shape[1], self.polarity * alpha
        rest, level, resting_echo = self._rest(0.0 if self.cancels else gain)
        noise, echo_noise = self._noises(drive.size, random)
        added = echo_noise
        if self.cancels and abs(resting_echo) > _NEGLIGIBLE:
            returning = Filter(np.array([resting_echo]), self.echo.start)
            added, resting_echo = added + returning.apply(np.ones(drive.size), bounds), 0.0
        total = self.drive.apply(drive.ravel(), bounds) + gain * added
        levels, slopes, echoes = run_loop(
            total, bounds, tuple(self.curve), rest, gain, tuple(self.echo)
        )
        states = self.detector.apply(levels, bounds)
        states += noise + (self.state_offset + self.detector.dc_gain * level)
        echoes += added + resting_echo
        return Pass(states.reshape(drive.shape), slopes, echoes, gain, bounds)

    def backward(self, run: Pass, by_states: Floats) -> tuple[Floats, float]:
        """From a loss's gradient with respect to the states, those for the drive and for alpha."""
        by_levels = self.detector.transposed(by_states.ravel(), run.bounds).copy()
        by_total = run_loop_backward(by_levels, run.slopes, run.bounds, run.gain, tuple(self.echo))
        by_drive = self.drive.transposed(by_total, run.bounds).reshape(by_states.shape)
        return np.ascontiguousarray(by_drive), self.polarity * float(by_total @ run.echoes)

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
        # Backwards, they are as good as new ones.
        return self.noise * draws, self.echo_noise * draws[::-1]


def _by_slot(response: Response, delay: int, slot: int, settle: int) -> Filter:
    """What the kept samples of each slot see of one that is held, ``delay`` samples later."""
    whole, late = divmod(delay, slot)
    before, count = max(-response.start, 0) // slot + 1, _PULSE_SAMPLES // slot
    pulse = np.zeros((before + count) * slot)
    pulse[before * slot + late :][:slot] = 1
    means = response.apply(pulse).reshape(-1, slot)[:-before, settle:].mean(axis=1)
    slowest = response.high_pass if response.high_pass < 1 else response.low_pass
    return Filter.of(means, whole - before, slowest**slot)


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
