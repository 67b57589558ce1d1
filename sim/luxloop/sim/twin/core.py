"""The twin's sequencer and core: from a sequence's codes to the states of all its layers."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numba import njit
from numba.extending import overload
from numpy.typing import NDArray

from luxloop.physics import compiled, noise
from luxloop.physics.plants.modulator import filters, kernel
from luxloop.physics.plants.modulator.loop import OpticalLoop
from luxloop.sim.plant import Plant
from luxloop.sim.twin import arithmetic, products
from luxloop.sim.twin.arithmetic import add_feedback, average, drive, hold
from luxloop.spec import formats
from luxloop.spec.arrays import Codes
from luxloop.spec.build import LAYER_REGISTERS
from luxloop.spec.formats import DAC_BITS
from luxloop.spec.messages import Fault, StatusWord

_TAKEN_IN = (arithmetic, compiled, filters, formats, kernel, noise, products)
_SETTINGS = (
    *("nodes", "samples_per_node", "settle", "average_scale", "latency", "gap", "offset"),
    *("dac_limit", "feedback_delay", "tap0", "tap1", "cancel"),
)
_BY_LAYER = ("gain", "shift", "feedback")
_CORE = np.dtype(
    [(name, np.int64) for name in ("samples", *_SETTINGS)]
    + [(name, np.int64, LAYER_REGISTERS) for name in _BY_LAYER]
)


class LoopCore:
    """The board from a START to the next stop, during which settings and masks cannot change.

    ``masks`` are as the memory holds them: as wide as whole rows. ``in_flight`` are the plant's
    answers that have yet to reach the ADC port; they outlast a stop.
    """

    def __init__(
        self, plant: Plant, settings: Mapping[str, int], masks: Sequence[Codes], in_flight: Codes
    ) -> None:
        self._plant = plant
        self._record = np.zeros(1, _CORE)
        for name in _SETTINGS:
            self._record[name] = settings[name]
        for name in _BY_LAYER:
            self._record[name] = [settings[f"{name}{n}"] for n in range(LAYER_REGISTERS)]
        self._masks = products.tiled(masks)
        self._adc_history = np.zeros(settings["feedback_delay"] + 1, np.int16), in_flight
        self.samples = 0

    def run(self, operands: Codes, first_layer: int) -> tuple[StatusWord, Codes]:
        """The status word, and the ``(layers, frames, nodes)`` states."""
        # The optical loop is stepped from compiled code, and any other plant from the same source.
        plant = self._plant
        run, stepped = (
            (_cached_run, plant.arrays) if type(plant) is OpticalLoop else (_run.py_func, plant)
        )
        arguments = self._record, self._masks, *self._adc_history, operands, first_layer
        states, samples, *counts = run(stepped, *arguments)
        self.samples = int(samples)
        return StatusWord(Fault.NONE, *counts), states


def _step(plant: Any, dac: Codes, adc: Codes) -> None:
    adc[:] = plant.step(dac)


def _compiled_step(plant: Any, dac: Any, adc: Any) -> Any:
    return lambda plant, dac, adc: kernel.propagate(dac, adc, *plant)


overload(_step, strict=False)(_compiled_step)


@njit(nogil=True)
def _run(
    plant: Any,
    record: NDArray[Any],
    masks: Codes,
    past: Codes,
    in_flight: Codes,
    operands: Codes,
    first_layer: int,
) -> tuple[Codes, int, int, int, int]:
    core = record[0]
    slot, latency, delay = core["samples_per_node"], core["latency"], core["feedback_delay"]
    states = np.empty((len(masks) - first_layer, len(operands), core["nodes"]), np.int16)
    values, known = operands.copy(), len(past) + len(in_flight)
    dac_clipped = adc_clipped = limited = 0
    # The first run of all is preceded by a pass of no frames.
    for layer in range(first_layer - (core["samples"] == 0), len(masks)):
        codes, tail = np.empty(0, np.int16), latency + core["gap"]
        if layer < first_layer:
            tail += delay
        else:
            totals = products.sum_products(values, masks[layer], core["nodes"])
            gain, shift = core["gain"][layer], core["shift"][layer]
            codes, saturated = drive(totals, gain, shift, core["offset"], DAC_BITS)
            dac_clipped += saturated
        dac, playing = hold(codes, slot, core["offset"], tail), len(codes) * slot
        port = np.empty(known + len(dac), np.int16)
        _copy(past, port)
        _copy(in_flight, port[len(past) :])

        done = 0
        while done < len(dac):
            end, feedback = len(dac), core["cancel"]
            if delay + latency <= done < playing:
                end, feedback = playing, core["feedback"][layer]
            elif done < delay + latency < playing:
                end = delay + latency
            if feedback != 0:
                end = min(end, done + known - 1)
            block, taps = dac[done:end], (core["tap0"], core["tap1"])
            limited += add_feedback(block, port[done:], *taps, feedback, core["dac_limit"])
            _step(plant, block, port[known + done : known + end])
            done = end

        _copy(port[len(dac) : len(dac) + len(past)], past)
        _copy(port[len(dac) + len(past) :], in_flight)
        core["samples"] += len(dac)
        if layer >= first_layer:
            taken = port[len(past) + latency : len(past) + latency + playing]
            flat, at_rail = average(taken, slot, core["settle"], core["average_scale"])
            adc_clipped += at_rail
            _copy(flat, states[layer - first_layer].reshape(-1))
            values = states[layer - first_layer]
    return states, core["samples"], dac_clipped, adc_clipped, limited


def _run_compiled(
    plant: Any, record: Any, masks: Any, past: Any, due: Any, codes: Any, layer: Any
) -> Any:
    return _run(plant, record, masks, past, due, codes, layer)


_cached_run = compiled.cached_closure(_run_compiled, *_TAKEN_IN)


@njit(cache=True, nogil=True)
def _copy(source: Codes, target: Codes) -> None:
    """Far quicker than numba's assignment to a slice."""
    for n in range(len(source)):
        target[n] = source[n]
