"""The twin's sequencer and core: from an utterance's codes to the states of all its layers."""

from collections.abc import Mapping, Sequence

import numpy as np

from luxloop.sim.plant import Plant
from luxloop.sim.twin import arithmetic
from luxloop.spec.arrays import Codes
from luxloop.spec.formats import DAC_BITS
from luxloop.spec.messages import Receipt


class LoopCore:
    """The board from a START to the next stop, during which settings and masks cannot change.

    ``masks`` are as the memory holds them: as wide as whole rows.
    """

    def __init__(self, plant: Plant, settings: Mapping[str, int], masks: Sequence[Codes]) -> None:
        self._plant = plant
        self._settings = settings
        self._masks = [np.asfortranarray(mask, np.float64) for mask in masks]
        self._in_flight = np.zeros(plant.latency, np.int16)
        self._settled = False
        self.samples = 0

    def run(self, operands: Codes, first_layer: int) -> tuple[Receipt, bytes]:
        settings = self._settings
        if not self._settled:
            self._play(np.empty(0, np.int16))
            self._settled = True
        layers = []
        dac_clipped = adc_clipped = 0
        for layer in range(first_layer, len(self._masks)):
            totals = arithmetic.multiply(operands, self._masks[layer][:, : operands.shape[1]])
            gain, shift = settings[f"gain{layer}"], settings[f"shift{layer}"]
            codes, saturated = arithmetic.drive(
                totals.ravel(), gain, shift, settings["offset"], DAC_BITS
            )
            states, at_rail = arithmetic.average(
                self._play(codes),
                settings["samples_per_node"],
                settings["settle"],
                settings["average_scale"],
            )
            dac_clipped += saturated
            adc_clipped += at_rail
            layers.append(states)
            operands = states.reshape(totals.shape)
        receipt = Receipt(dac_clipped=dac_clipped, adc_clipped=adc_clipped)
        return receipt, np.concatenate(layers).astype("<i2", copy=False).tobytes()

    def _play(self, codes: Codes) -> Codes:
        """Play a pass and its gap. Returns the ADC samples that the sampler takes for the pass."""
        settings = self._settings
        slot, latency = settings["samples_per_node"], settings["latency"]
        dac = arithmetic.hold(codes, slot, settings["offset"], latency + settings["gap"])
        adc = np.concatenate([self._in_flight, self._plant.step(dac)])
        self._in_flight = adc[len(dac) :]
        self.samples += len(dac)
        return adc[latency : latency + len(codes) * slot]
