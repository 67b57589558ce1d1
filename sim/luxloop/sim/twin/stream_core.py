"""The twin's streams, to the bit. `luxloop.spec.streams` states the arithmetic."""

from collections import deque
from collections.abc import Mapping, Sequence
from itertools import pairwise

import numpy as np
from numba import njit
from numpy.typing import NDArray

from luxloop.sim.plant import Plant
from luxloop.sim.twin import products
from luxloop.sim.twin.arithmetic import add_feedback, average, drive, hold
from luxloop.spec import streams
from luxloop.spec.arrays import Codes
from luxloop.spec.build import Build
from luxloop.spec.formats import DAC_BITS, VALUE_BITS, signed_range
from luxloop.spec.messages import StatusWord
from luxloop.spec.registers import PlantKind
from luxloop.spec.streams import FIRST_INPUT, FIRST_VALUE, MODE, OUTPUTS

Answers = list[tuple[StatusWord, bytes]]


class StreamCore:
    """One stream, from a START on. ``masks`` and ``in_flight`` are as for `LoopCore`."""

    def __init__(
        self,
        plant: Plant,
        settings: Mapping[str, int],
        masks: Sequence[Codes],
        weight_memory: Codes,
        in_flight: Codes,
    ) -> None:
        self._plant, self._settings, self._in_flight = plant, dict(settings), in_flight
        self._mask = products.tiled(masks)[0]
        words = weight_memory[: 2 * (settings["stream_nodes"] + streams.EXTRA_FEATURES)]
        self._weights = words[::2].copy().view("<i4").astype(np.int64)
        self._centres = words[1::2, 0].astype(np.int64)
        self._past = np.zeros(settings["feedback_delay"] + 1, np.int16)
        self._latest = np.zeros(OUTPUTS, np.int32)
        self._status = StatusWord()
        self._runs: deque[int] = deque()
        # What each stage has been given, and has yet to use.
        self._adc, self._states = np.empty(0, np.int16), np.empty(0, np.int16)
        self._controls = np.empty((0, FIRST_INPUT), np.int16)
        self._outputs = [np.empty((0, OUTPUTS), np.int32)]
        # A pass of no frames comes first, and its ADC samples are not read.
        self._lead = settings["latency"] + settings["gap"] + settings["feedback_delay"]
        self._unread_samples, self._unread_states = self._lead + settings["latency"], 0
        self.samples, self.is_over = 0, False

    @staticmethod
    def can_run(settings: Mapping[str, int], build: Build) -> bool:
        slot, nodes = settings["samples_per_node"], settings["nodes"]
        needed = settings["output_feedback"] * streams.feedback_samples(build, settings["latency"])
        return (
            (settings["layers"], settings["plant"]) == (1, PlantKind.LOOP)
            and settings["inputs"] >= FIRST_INPUT
            and slot >= streams.SHORTEST_SLOT
            and slot * nodes >= streams.SHORTEST_FRAME
            and slot * (nodes - settings["stream_nodes"]) >= needed
        )

    def play(self, frames: Codes) -> Answers:
        """Play a run. Returns the answers to earlier ones that are now complete."""
        settings = self._settings
        if not self.samples:
            self._rest(self._lead)
        self._runs.append(len(frames))
        is_fed = frames[:, MODE] & streams.FEED_BACK * settings["output_feedback"] != 0
        for first, end in pairwise(np.union1d([0, len(frames)], np.flatnonzero(is_fed)).tolist()):
            block = frames[first:end].copy()
            if is_fed[first]:
                block[0, FIRST_VALUE:FIRST_INPUT] = self._latest.clip(*signed_range(VALUE_BITS))
            self._controls = np.concatenate([self._controls, block[:, :FIRST_INPUT]])
            narrow = products.sum_products(block, self._mask, settings["nodes"])
            gains = settings["gain0"], settings["shift0"], settings["offset"]
            codes, clipped = drive(narrow, *gains, DAC_BITS)
            self._status.dac_clipped += clipped
            dac = hold(codes, settings["samples_per_node"], 0, 0)
            early = self._lead + settings["feedback_delay"] + settings["latency"] - self.samples
            self._convert(dac[: max(early, 0)], settings["cancel"])
            self._convert(dac[max(early, 0) :], settings["feedback0"])
            self._read_out()
        return self._answers()

    def finish(self) -> Answers:
        """End the stream. The last answer holds the counts, and the weights behind its outputs."""
        settings, self.is_over = self._settings, True
        played = self.samples
        self._rest(settings["latency"] + settings["gap"])
        self._adc = self._adc[: len(self._adc) - (self.samples - played - settings["latency"])]
        self._read_out()
        answers = self._answers()
        words = np.concatenate([*self._outputs, self._weights]).astype("<i4")
        return [*answers, (self._status, words.tobytes())]

    def _rest(self, samples: int) -> None:
        self._convert(
            np.full(samples, self._settings["offset"], np.int16), self._settings["cancel"]
        )

    def _convert(self, dac: Codes, feedback: int) -> None:
        """Play held codes with this gain of digital feedback, and gather the ADC's samples."""
        if not len(dac):
            return
        settings, past = self._settings, len(self._past)
        port = np.concatenate([self._past, self._in_flight, np.empty_like(dac)])
        known = len(port) - len(dac)
        size = known - 1 if feedback else len(dac)
        for done in range(0, len(dac), size):
            block, taps = dac[done : done + size], (settings["tap0"], settings["tap1"])
            self._status.limited += add_feedback(
                block, port[done:], *taps, feedback, settings["dac_limit"]
            )
            port[known + done : known + done + size] = self._plant.step(block)
        self._past, self._in_flight[:] = port[len(dac) :][:past], port[len(dac) + past :]
        self._adc = np.concatenate([self._adc, port[past + self._unread_samples : past + len(dac)]])
        self._unread_samples = max(self._unread_samples - len(dac), 0)
        self.samples += len(dac)

    def _read_out(self) -> None:
        settings = self._settings
        slot, nodes, used = (settings[n] for n in ("samples_per_node", "nodes", "stream_nodes"))
        whole = len(self._adc) // slot * slot
        states, at_rail = average(
            self._adc[:whole], slot, settings["settle"], settings["average_scale"]
        )
        self._adc, self._status.adc_clipped = self._adc[whole:], self._status.adc_clipped + at_rail
        skipped = min(self._unread_states, len(states))
        states = np.concatenate([self._states, states[skipped:]])
        # A frame is read out as soon as the nodes that it uses are in.
        count = (len(states) + nodes - used) // nodes
        controls, sees_values = self._controls[:count], settings["output_feedback"]
        outputs = _learn(states, nodes, controls, sees_values, self._weights, self._centres)
        self._unread_states += max(count * nodes - len(states), 0) - skipped
        self._states, self._controls = states[count * nodes :], self._controls[count:]
        if count:
            self._latest = outputs[-1]
            self._outputs.append(outputs)

    def _answers(self) -> Answers:
        outputs, answers = np.concatenate(self._outputs), []
        while len(outputs) > self._runs[0]:
            words, outputs = np.split(outputs, [self._runs.popleft()])
            answers.append((StatusWord(), words.astype("<i4").tobytes()))
        self._outputs = [outputs]
        return answers


@njit(cache=True)
def _saturated(value: int, bits: int) -> int:
    return min(max(value, -(1 << (bits - 1))), (1 << (bits - 1)) - 1)


@njit(cache=True)
def _rounded(value: int, shift: int) -> int:
    return (value + (1 << (shift - 1))) >> shift


@njit(cache=True, nogil=True)
def _learn(
    states: Codes,
    nodes: int,
    controls: Codes,
    sees_values: int,
    weights: NDArray[np.int64],
    centres: NDArray[np.int64],
) -> NDArray[np.int32]:
    """The outputs of each frame that has ``controls``. It changes ``weights``."""
    outputs, features = np.empty((len(controls), OUTPUTS), np.int32), -centres
    used = len(centres) - streams.EXTRA_FEATURES
    for frame in range(len(controls)):
        for node in range(used):
            features[node] = states[frame * nodes + node] - centres[node]
        for n in range(OUTPUTS):
            features[used + n] = sees_values * controls[frame, FIRST_VALUE + n] - centres[used + n]
        for n in range(OUTPUTS):
            total = 0
            for node in range(len(features)):
                total += (weights[node, n] >> streams.WEIGHT_SHIFT) * features[node]
            output = _saturated(_rounded(total, streams.OUTPUT_SHIFT), streams.OUTPUT_BITS)
            outputs[frame, n] = output
            value = controls[frame, FIRST_VALUE + n]
            symbol = _rounded(output, streams.SYMBOL_SHIFT) << streams.SYMBOL_SHIFT
            target = min(max(symbol, 0), value) if controls[frame, MODE] & streams.DECIDE else value
            error = _saturated(target - output, streams.ERROR_BITS)
            step = _rounded(error * controls[frame, streams.RATE], streams.STEP_SHIFT)
            if step != 0:
                for node in range(len(features)):
                    change = _rounded(step * features[node], streams.UPDATE_SHIFT)
                    weights[node, n] = _saturated(weights[node, n] + change, streams.WEIGHT_BITS)
    return outputs
