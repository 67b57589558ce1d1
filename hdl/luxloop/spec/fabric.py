"""The loop in the fabric, for a board with no optics, and the ULX3S build that has it.

A table of sines stands for modulator and detector, and the digital feedback for the fibre.
"""

import numpy as np

from luxloop.spec.arrays import Codes
from luxloop.spec.build import Build, Converters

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


def modulate(dac: Codes) -> Codes:
    """The ADC code for each DAC code. Half a code of phase makes the four quarters alike."""
    return np.array(np.rint(SWING * np.sin(2 * np.pi * (dac % TURN + 0.5) / TURN)), np.int16)
