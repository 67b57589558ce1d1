"""Keeps the converters' latency at what a calibration holds.

The DAC's FIFO and the ADC's slips may settle differently at each set-up. A delay line after the ADC
makes up the difference, so that calibrations and models outlive a power cycle.
"""

import math
import warnings
from typing import NamedTuple

import numpy as np

from luxloop.boards.vc707.bringup.commands import Queue
from luxloop.boards.vc707.bringup.setup import PADDING
from luxloop.driver.link import Link
from luxloop.driver.loop_settings import resting
from luxloop.driver.player import Player
from luxloop.driver.program import scope_program
from luxloop.physics.bench import Bench
from luxloop.spec.arrays import Codes
from luxloop.spec.errors import NoLightError

_SAMPLES = 8192


class Loopback(NamedTuple):
    latency: int
    adc: Codes


def match_latency(link: Link, calibrated: Bench | None) -> None:
    """Pad the latency to the calibration's; with none, leave room to pad it either way later.

    On a dark bench nothing changes, and the driver's first probe says what is wrong.
    """
    queue, padding = Queue(link), PADDING
    if calibrated is not None:
        try:
            excess = measure_latency(link, calibrated).latency - calibrated.latency
        except NoLightError:
            return
        padding = queue.state["padding"] - excess
        if not 0 <= padding < 2 * PADDING:
            message = (
                f"the converters' latency is {excess:+} samples from its calibration, more than "
                "can be made up: a cable has changed, so calibrate again"
            )
            warnings.warn(message, stacklevel=2)
            return
    queue.run([queue.control(padding=padding)])


def measure_latency(link: Link, bench: Bench) -> Loopback:
    """Finds the latency as `calibrate` does, but drives gently, and leaves the attenuator alone."""
    from luxloop.driver.latency import find_latency

    reach = min(bench.dac_limit_code, math.pi / 2 * bench.dac_codes_per_radian)
    count = min(_SAMPLES, link.build.longest_capture)
    codes = np.random.default_rng(0).uniform(-reach, reach, count).astype(np.int16)
    program, frames = scope_program(codes, resting(bench, bench.phase) | {"latency": 1}, link.build)
    player = Player(link)
    player.begin()
    ((words, _),) = player.play(program, [frames], 0)
    link.stop()
    adc = program.samples(words)[:count]
    return Loopback(1 + find_latency(codes.astype(np.float64), adc.astype(np.float64)), adc)
