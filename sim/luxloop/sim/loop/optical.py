"""The behavioural model of the bench. `docs/loop-model.md` gives its equations."""

import math
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from luxloop.sim.loop import kernel
from luxloop.spec.arrays import Codes
from luxloop.spec.bench import Bench

# `Bench.noise` is what remains after averaging this many samples: 8 a node, less 2 to settle.
_SAMPLES_IN_NOISE_FIGURE = 6


class OpticalLoop:
    """Modulator, fibre, attenuator, detectors and converters, stepped at sample rate."""

    def __init__(self, bench: Bench, *, alpha: float = 0.0, seed: int = 0) -> None:
        self.bench = bench
        self.set_alpha(alpha)
        self.restart(seed)

    @property
    def latency(self) -> int:
        return self.bench.latency

    def set_alpha(self, alpha: float) -> None:
        """Turn the simulated attenuator."""
        bench, turn = self.bench, 2 * math.pi
        # A delay meant to be whole must not fall a rounding error short of it.
        delay, delay_fraction = divmod(round(bench.delay_samples, 9), 1)
        darkest = 0.0 if bench.extinction is None else 10 ** (-bench.extinction / 10)

        def pole(corner: float) -> float:
            return -math.expm1(-turn * corner / bench.sample_rate)

        self._coefficients = kernel.Coefficients(
            turns_per_code=1 / (turn * bench.dac_codes_per_radian),
            phase=bench.phase / turn,
            drift=bench.drift / (turn * bench.sample_rate),
            feedback=alpha / turn,
            delay=int(delay),
            delay_fraction=float(delay_fraction),
            visibility=(1 - darkest) / (1 + darkest),
            low_pass=1.0 if bench.bandwidth is None else pole(bench.bandwidth),
            high_pass=0.0 if bench.coupling is None else pole(bench.coupling),
            noise=bench.noise * math.sqrt(_SAMPLES_IN_NOISE_FIGURE),
        )

    def restart(self, seed: int) -> None:
        """Empty the fibre, and settle the filters on the light that a muted DAC lets through."""
        history = self._coefficients.delay + 1
        light = self._coefficients.visibility * math.sin(self.bench.phase)
        key = np.random.SeedSequence(seed).generate_state(1, np.uint64).view(np.int64)[0]
        self._state = kernel.LoopState(
            fibre=np.zeros(3 * history + 8 * kernel.SEGMENT, np.float32),
            filters=np.array([light, 0.0 if self.bench.coupling is None else light]),
            counters=np.array([0, history, key], np.int64),
        )

    def respond(self, dac: NDArray[Any]) -> kernel.Samples:
        """The detector signal, in state units, with no quantisation: ``dac`` may be fractional."""
        return kernel.propagate(dac, self._coefficients, self._state, _noise_table())

    def step(self, dac: Codes) -> Codes:
        return kernel.digitise(self.respond(dac), self.bench.adc_codes_per_unit)


@cache
def _noise_table() -> kernel.Samples:
    # Unlike `Generator`, `RandomState` gives the same numbers in every release of NumPy.
    draws = np.random.RandomState(0).standard_normal(kernel.NOISE_STARTS + kernel.SEGMENT)
    return np.array((draws - draws.mean()) / draws.std(), np.float32)
