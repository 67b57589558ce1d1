"""Steps the equations of `Responses` at sample rate."""

import math

import numpy as np

from luxloop.physics.loop import NOISE_SAMPLES, Loop
from luxloop.physics.noise import noise_key, noise_table
from luxloop.physics.plants.filtered import kernel
from luxloop.physics.plants.modulator.filters import SEGMENT, UNROLL, unrolled_pole
from luxloop.physics.responses import Responses
from luxloop.physics.stepping import SkippablePlant
from luxloop.spec.arrays import Codes
from luxloop.spec.errors import InputError


class FilteredLoop(SkippablePlant):
    """A `Plant` that simulates `Responses`.

    ``hum`` is at the ADC, in state units. A bench with zero ``noise`` has no hum or feedback noise.

    The filters are delayed to be causal, and ``latency`` is shorter than the bench's by as much.
    """

    def __init__(
        self, loop: Loop, responses: Responses, hum: float = 0.0, hum_frequency: float = 0.0
    ) -> None:
        self.loop, self.responses = loop, responses
        drive, feedback, detector = responses.paths
        self.latency = loop.latency + drive.start + detector.start
        shortest = loop.whole_delay + feedback.start
        if self.latency < 1 or shortest < 1:
            name, short = ("latency", self.latency) if self.latency < 1 else ("delay", shortest)
            raise InputError(f"the {name} is {1 - short} samples too short for the loop's filters")

        first, self._steps, table = responses.curve.table
        self._table, codes = table.astype(np.float32), loop.adc_codes_per_unit
        self._paths = np.zeros(3, kernel.PATH)
        width = max(len(each.taps) for each in responses.paths) + kernel.GROUP
        self._taps, self._lags = np.zeros((3, width)), np.zeros((3, width), np.int64)
        for row, (part, lag) in enumerate([(drive, 0), (feedback, shortest), (detector, 0)]):
            path, used = self._paths[row : row + 1], np.flatnonzero(part.taps)
            self._taps[row, : len(used)] = np.take(part.taps, used)
            self._lags[row] = lag + np.pad(used, (0, width - len(used)))
            path["taps"], path["history"] = len(used), lag + len(part.taps)
            path["low_pass"], path["has_low_pass"] = unrolled_pole(part.low_pass), part.low_pass > 0
            path["high_pass"] = unrolled_pole(part.high_pass)
            path["has_high_pass"] = part.high_pass < 1

        self._record = record = np.zeros(1, kernel.LOOP)
        per_sample, is_noisy = math.sqrt(NOISE_SAMPLES), loop.noise > 0
        record["phase"] = (loop.phase - first) * self._steps
        record["drift"] = loop.drift / loop.sample_rate * self._steps
        record["light"], record["fade"] = loop.light, loop.fade / loop.sample_rate
        record["echo_offset"] = responses.echo_offset
        record["adc_offset"] = responses.adc_offset * codes
        record["hum"] = is_noisy * hum * codes
        record["hum_rate"] = 2 * math.pi * hum_frequency / loop.sample_rate
        record["noise"] = loop.noise * per_sample * codes
        record["feedback_noise"] = is_noisy * responses.feedback_noise * per_sample
        record["longest_block"] = shortest
        self.attenuate(math.inf)
        self.restart(0)

    def attenuate(self, decibels: float) -> None:
        loop = self.loop
        self._record["gain"] = gain = loop.alpha_at(decibels) * self._steps
        scales = self._steps / loop.dac_codes_per_radian, gain, loop.adc_codes_per_unit
        self._weights = (self._taps * np.array(scales)[:, None]).astype(np.float32)

    def restart(self, seed: int) -> None:
        self._record["noise_key"] = noise_key(seed)
        self.skip_to(0)

    def skip_to(self, sample: int) -> None:
        """Reset the filters to their open-loop steady state, with the DAC muted.

        Noise and drift go on from ``sample``. No state is shared with an earlier copy of this loop.
        """
        self._record, self._paths = self._record.copy(), self._paths.copy()
        level = self.loop.light * float(self.responses.curve(self.loop.phase))
        rests, length = np.array([0, level, level]), UNROLL + SEGMENT
        passed = rests * ~self._paths["has_high_pass"]
        room = 2 * int(self._paths["history"].max()) + 2 * SEGMENT
        self._state = (
            np.full((3, room), passed[:, None], np.float32),
            np.full((3, 2, 2, length), rests[:, None, None, None], np.float32),
            # A slow pole needs double precision.
            np.full((3, 2, length), rests[:, None, None]),
            np.zeros((3, length), np.float32),
        )
        self._paths["position"] = self._paths["history"]
        self._record["clock"] = sample

    def step(self, dac: Codes) -> Codes:
        adc = np.empty(len(dac), np.int16)
        filters = self._record, self._paths, self._weights, self._lags
        kernel.propagate(dac, adc, *filters, *self._state, self._table, noise_table())
        return adc
