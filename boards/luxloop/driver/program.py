"""Converts an experiment in physical units to register values and codes, and back."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from luxloop.driver.scores import LinearReadout, QuantisedReadout
from luxloop.physics.bench import Bench
from luxloop.physics.experiment import Experiment
from luxloop.spec import formats
from luxloop.spec.arrays import Codes, Floats
from luxloop.spec.build import Build
from luxloop.spec.errors import InputError, LimitError, SequenceError
from luxloop.spec.registers import ReadoutKind

# The input of a job: one ``(frames, features)`` array for each sequence.
Sequences = Sequence[Floats]

# Inputs are scaled to about unit variance, so this leaves room for 32 standard deviations.
INPUT_CODES_PER_UNIT = 1024.0

_LOW, _HIGH = formats.signed_range(formats.VALUE_BITS)
_MAX_GAIN = formats.signed_range(formats.GAIN_BITS)[1]
_MAX_SHIFT = (1 << formats.SHIFT_BITS) - 1


@dataclass(frozen=True)
class Program:
    """The register values, masks and readout that are loaded before a board starts.

    Attributes
    ----------
    decibels : what to set the attenuator to; None if the loop is not used.
    drive : what the masked input goes to, in a warning that it clipped; None if that is harmless.
    """

    settings: dict[str, int]
    masks: list[Codes]
    state_codes_per_unit: float
    decibels: float | None
    drive: str | None
    readout: QuantisedReadout | None = None
    is_scope: bool = False

    def encode(self, frames: Floats, layer: int) -> tuple[Codes, int]:
        """Quantise the inputs of ``layer``. Return the codes, and how many were clipped."""
        scale = self.state_codes_per_unit if layer else INPUT_CODES_PER_UNIT
        exact = np.multiply(frames, scale, dtype=np.float64)
        np.rint(exact, out=exact)
        if exact.min(initial=0) >= _LOW and exact.max(initial=0) <= _HIGH:
            return exact.astype(np.int16), 0
        codes = np.clip(exact, _LOW, _HIGH)
        return codes.astype(np.int16), int(np.count_nonzero(codes != exact))

    def decode(self, codes: Codes) -> Floats:
        """Convert state words to states."""
        return np.divide(codes, self.state_codes_per_unit, dtype=np.float64)

    def samples(self, words: Codes) -> Codes:
        """Convert the state words of a scope program to ADC codes."""
        return words.ravel() // formats.STATE_PER_ADC_CODE


def compile_program(
    experiment: Experiment, bench: Bench, build: Build, readout: LinearReadout | None = None
) -> Program:
    """Quantise an experiment, and any readout, for this bench and gateware."""
    core = experiment.core_setup(bench, build)
    settings = dict(core.registers) | {
        "inputs": experiment.inputs,
        "layers": experiment.layers,
        "nodes": experiment.nodes,
        "readout": ReadoutKind.STATES,
    }
    masks = []
    for layer, (mask, beta) in enumerate(zip(experiment.masks, experiment.betas, strict=True)):
        codes, weight_per_code = quantise_mask(mask)
        operand_scale = core.state_codes_per_unit if layer else INPUT_CODES_PER_UNIT
        dac_codes_per_sum = beta * core.drive_codes_per_unit * weight_per_code / operand_scale
        settings[f"gain{layer}"], settings[f"shift{layer}"] = _gain_and_shift(
            dac_codes_per_sum, layer
        )
        masks.append(codes)
    program = Program(settings, masks, core.state_codes_per_unit, core.decibels, core.drive)
    if readout is None:
        return program
    states = experiment.layers * experiment.nodes
    counts = states, experiment.inputs * experiment.readout_sees_input
    scales = np.repeat([program.state_codes_per_unit, INPUT_CODES_PER_UNIT], counts)
    quantised = QuantisedReadout.quantise(readout, scales, states)
    return replace(program, settings=program.settings | quantised.registers, readout=quantised)


def check_sequences(
    masks: Sequence[Floats | Codes], sequences: Sequences, first_layer: int
) -> None:
    """Validate ``first_layer``, and that every sequence has the width of that layer's mask."""
    if not 0 <= first_layer < len(masks):
        raise InputError(f"first_layer must be from 0 to {len(masks) - 1}, not {first_layer}")
    width = masks[first_layer].shape[1]
    for index, frames in enumerate(sequences):
        if frames.shape[1:] != (width,):
            raise SequenceError(index, f"has shape {frames.shape}, not (frames, {width})")


def scope_program(codes: Codes, registers: dict[str, int], build: Build) -> tuple[Program, Floats]:
    """Return a program that plays and records raw samples, and ``codes`` as its sequence.

    It is an ordinary run: an identity mask, slots of one sample, and nothing to average.
    """
    if len(codes) > build.longest_capture:
        raise LimitError(
            f"the gateware records at most {build.longest_capture:,} samples, not {len(codes):,}"
        )
    width = build.capture_width
    settings = registers | {
        **dict.fromkeys(("inputs", "nodes"), width),
        **dict.fromkeys(("layers", "samples_per_node"), 1),
        **dict.fromkeys(("settle", "shift0", "readout"), 0),
        "gain0": 2,
        "average_scale": formats.STATE_PER_ADC_CODE << formats.AVERAGE_SHIFT,
    }
    identity = np.eye(width, dtype=np.int16) << formats.SUM_SHIFT
    frames = np.pad(codes, (0, -len(codes) % width)).reshape(-1, width) / INPUT_CODES_PER_UNIT
    return Program(settings, [identity], 1.0, None, "DAC", is_scope=True), frames


def quantise_mask(mask: Floats) -> tuple[Codes, float]:
    """Quantise a mask to full scale. Return its codes, and the weight of one code."""
    weight_per_code = (float(np.abs(mask).max()) or 1.0) / _HIGH
    return np.rint(mask / weight_per_code).astype(np.int16), weight_per_code


def _gain_and_shift(dac_codes_per_sum: float, layer: int) -> tuple[int, int]:
    """Return the gain and shift registers that represent a factor most precisely."""
    unshifted = dac_codes_per_sum * 2 ** (formats.SUM_SHIFT + 1)
    for shift in range(_MAX_SHIFT, -1, -1):
        if abs(unshifted * 2**shift) <= _MAX_GAIN:
            return round(unshifted * 2**shift), shift
    raise LimitError(
        f"beta times the mask of layer {layer + 1} is {abs(unshifted) / _MAX_GAIN:.3g} times "
        "the gateware's largest gain"
    )
