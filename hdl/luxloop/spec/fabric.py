"""The loop in the fabric, for a board with no optics, and the ULX3S build that has it.

A table of sines stands for modulator and detector, and the digital feedback for the fibre.
"""

import math
from dataclasses import fields, replace

import numpy as np

from luxloop.spec.arrays import Codes
from luxloop.spec.bench import Bench
from luxloop.spec.build import Build, Converters
from luxloop.spec.errors import InputError
from luxloop.spec.formats import ADC_BITS, DAC_BITS

TURN = 1 << 14  # DAC codes
SWING = 1 << 12  # ADC codes
LATENCY = 4

# It takes two thirds of the block RAM. A build that takes nearly all is very slow to route.
ULX3S = Build(
    lanes=16,
    min_samples_per_node=6,
    max_inputs=96,
    max_layers=6,
    max_nodes=336,
    max_deep_nodes=56,
    operand_rows=512,
    state_words=2048,
    max_classes=16,
    converters=Converters.FABRIC,
)

_FIXED = {
    "latency": LATENCY,
    "v_pi": 1.0,
    "dac_full_scale": (1 << DAC_BITS) / TURN,
    "phase": math.pi / TURN,
    "extinction": None,
    "bandwidth": None,
    "coupling": None,
    "adc_full_scale": (1 << (ADC_BITS - 1)) / SWING,
    "noise": 0.0,
    "loop_gain": 0.0,
}
_FREE = ("sample_rate", "delay", "dac_limit")


def modulate(dac: Codes) -> Codes:
    """The ADC code for each DAC code. Half a code of phase makes the four quarters alike."""
    return np.array(np.rint(SWING * np.sin(2 * np.pi * (dac % TURN + 0.5) / TURN)), np.int16)


def fabric_bench(wanted: Bench | None = None) -> Bench:
    """The loop in the fabric, with as many samples of delay as ``wanted``, or the nominal bench."""
    nominal, bench = Bench(), replace(Bench(), **_FIXED)  # type: ignore[arg-type]
    wanted = wanted or nominal
    for name in (field.name for field in fields(Bench) if field.name not in _FREE):
        if getattr(wanted, name) not in (getattr(nominal, name), getattr(bench, name)):
            raise InputError(
                f"{name} cannot be set for a loop in the fabric, which takes only "
                f"{', '.join(_FREE)}"
            )
    return replace(bench, **{name: getattr(wanted, name) for name in _FREE})
