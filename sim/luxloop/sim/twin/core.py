"""The twin's sequencer and core: from a sequence's codes to the states of all its layers."""

from collections.abc import Mapping, Sequence
from copy import copy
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
from luxloop.sim.twin.arithmetic import add_feedback, average, drive, hold, reaches
from luxloop.spec import formats
from luxloop.spec.arrays import Codes, Indices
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

    def run(self, operands: Codes, first_layer: int) -> tuple[StatusWord, Codes]:
        """The status word, and the ``(layers, frames, nodes)`` states."""
        states, counts = self.run_all(operands, np.array([0, len(operands)]), first_layer)
        return StatusWord(Fault.NONE, *counts[0].tolist()), states.swapaxes(0, 1)

    def run_all(self, operands: Codes, bounds: Indices, first_layer: int) -> tuple[Codes, Indices]:
        """The ``(frames, layers, nodes)`` states of sequences laid end to end, with ``bounds``.

        Each has a row of counts too: of what clipped at the DAC, at the ADC, and at the limit.
        """
        # The optical loop is stepped from compiled code, and any other plant from the same source.
        plant = self._plant
        run, stepped = (
            (_cached_run, plant.arrays) if type(plant) is OpticalLoop else (_run.py_func, plant)
        )
        arguments = self._record, self._masks, *self._adc_history, operands, bounds, first_layer
        return run(stepped, *arguments)

    @property
    def samples(self) -> int:
        return int(self._record["samples"][0])

    def fork(self, sample: int) -> "LoopCore":
        """Another core, just started, around a copy of the plant that has skipped to ``sample``."""
        fork, plant = copy(self), copy(self._plant)
        plant.skip_to(sample)  # type: ignore[attr-defined]
        fork._plant, fork._record = plant, self._record.copy()
        fork._record["samples"] = 0
        past, in_flight = map(np.zeros_like, self._adc_history)
        fork._adc_history = past, in_flight
        return fork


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
    bounds: Indices,
    first_layer: int,
) -> tuple[Codes, Indices]:
    core = record[0]
    slot, latency, delay = core["samples_per_node"], core["latency"], core["feedback_delay"]
    nodes, known = core["nodes"], len(past) + len(in_flight)
    states = np.empty((len(operands), len(masks) - first_layer, nodes), np.int16)
    counts = np.zeros((len(bounds) - 1, 3), np.intp)
    for sequence in range(len(counts)):
        first, values = bounds[sequence], operands[bounds[sequence] : bounds[sequence + 1]].copy()
        # The first run of all is preceded by a pass of no frames.
        for layer in range(first_layer - (core["samples"] == 0), len(masks)):
            codes, tail = np.empty(0, np.int16), latency + core["gap"]
            if layer < first_layer:
                tail += delay
            else:
                narrow = products.sum_products(values, masks[layer], nodes)
                gain, shift = core["gain"][layer], core["shift"][layer]
                codes, saturated = drive(narrow, gain, shift, core["offset"], DAC_BITS)
                counts[sequence, 0] += saturated
            dac, playing = hold(codes, slot, core["offset"], tail), len(codes) * slot
            is_within = not reaches(codes, -core["dac_limit"], core["dac_limit"])
            is_within &= abs(core["offset"]) <= core["dac_limit"]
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
                if feedback != 0 or not is_within:
                    counts[sequence, 2] += add_feedback(
                        block, port[done:], *taps, feedback, core["dac_limit"]
                    )
                _step(plant, block, port[known + done : known + end])
                done = end
            _copy(port[len(dac) : len(dac) + len(past)], past)
            _copy(port[len(dac) + len(past) :], in_flight)
            core["samples"] += len(dac)
            if layer >= first_layer:
                taken = port[len(past) + latency : len(past) + latency + playing]
                flat, at_rail = average(taken, slot, core["settle"], core["average_scale"])
                counts[sequence, 1] += at_rail
                values = flat.reshape(-1, nodes)
                _place(values, states, first, layer - first_layer)
    return states, counts


def _run_compiled(
    plant: Any, record: Any, masks: Any, past: Any, due: Any, codes: Any, bounds: Any, layer: Any
) -> Any:
    return _run(plant, record, masks, past, due, codes, bounds, layer)


_cached_run = compiled.cached_closure(_run_compiled, *_TAKEN_IN)


@njit(cache=True, nogil=True)
def _copy(source: Codes, target: Codes) -> None:
    """Far quicker than numba's assignment to a slice."""
    for n in range(len(source)):
        target[n] = source[n]


@njit(cache=True, nogil=True)
def _place(values: Codes, states: Codes, first: int, layer: int) -> None:
    for frame in range(len(values)):
        for node in range(values.shape[1]):
            states[np.uintp(first + frame), np.uintp(layer), node] = values[frame, node]
