"""A simulated generator and oscilloscope around a simulated bench."""

from typing import Any

import numpy as np

from luxloop.boards.instruments.cutting import Result
from luxloop.boards.instruments.resampling import averaging, resample
from luxloop.boards.instruments.shot import Shot
from luxloop.boards.instruments.source import Cutter, TraceSource
from luxloop.physics.bench import Bench

_RATIO, _CLOCK_ERROR = 2.5, 20e-6
_BITS, _HEADROOM = 8, 1.2
_VOLTS_PER_UNIT, _OFFSET = 0.2, 0.05
_LOOSE_TRIGGER = 1000  # samples


class SimulatedPair(TraceSource):
    """The oscilloscope has 8 bits and a clock of its own, and its range is set for each shot."""

    memory = 4_000_000

    def __init__(self, bench: Bench) -> None:
        super().__init__()
        self._bench = bench

    def take(self, shot: Shot, cut: Cutter) -> dict[str, Result]:
        bench, seed = self._bench, int(shot.name, 16)
        early = np.random.default_rng(seed).uniform(0, _LOOSE_TRIGGER)
        plant: Any = bench.plant.open(bench)
        plant.attenuate(shot.setting.decibels)
        plant.restart(seed)
        states = plant.step(np.pad(shot.codes(), _LOOSE_TRIGGER)) / bench.adc_codes_per_unit
        step = (1 + _CLOCK_ERROR) / _RATIO
        volts = resample(states, averaging(1.0, 1), early, step, int((len(states) - early) / step))
        volts *= _VOLTS_PER_UNIT
        volts += _OFFSET
        code = _HEADROOM * np.ptp(volts) / 2**_BITS or 1.0
        return cut(np.rint(volts / code) * code, _RATIO * shot.setting.rate)
