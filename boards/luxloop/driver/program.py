"""From an experiment in physical units to register values and codes, and back."""

from dataclasses import dataclass, replace

import numpy as np

from luxloop.driver.scores import HeldReadout, LinearReadout
from luxloop.physics.bench import Bench
from luxloop.physics.experiment import Experiment
from luxloop.spec import formats
from luxloop.spec.arrays import Codes, Floats
from luxloop.spec.build import Build
from luxloop.spec.errors import LimitError
from luxloop.spec.registers import ReadoutKind

# Inputs are scaled to about unit variance, so this leaves room for 32 standard deviations.
INPUT_CODES_PER_UNIT = 1024.0

_LOW, _HIGH = formats.signed_range(formats.VALUE_BITS)
_MAX_GAIN = formats.signed_range(formats.GAIN_BITS)[1]
_MAX_SHIFT = (1 << formats.SHIFT_BITS) - 1


@dataclass(frozen=True)
class Program:
    """What the driver sends to a board before it starts it.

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
    readout: HeldReadout | None = None
    is_scope: bool = False

    def encode(self, frames: Floats, layer: int) -> tuple[Codes, int]:
        """The operands of ``layer`` as codes, and how many of them were clipped."""
        scale = self.state_codes_per_unit if layer else INPUT_CODES_PER_UNIT
        exact = np.multiply(frames, scale, dtype=np.float64)
        np.rint(exact, out=exact)
        if exact.min(initial=0) >= _LOW and exact.max(initial=0) <= _HIGH:
            return exact.astype(np.int16), 0
        codes = np.clip(exact, _LOW, _HIGH)
        return codes.astype(np.int16), int(np.count_nonzero(codes != exact))

    def decode(self, codes: Codes) -> Floats:
        return np.divide(codes, self.state_codes_per_unit, dtype=np.float64)

    def samples(self, words: Codes) -> Codes:
        """The ADC codes behind the state words of a scope program."""
        return words.ravel() // formats.STATE_PER_ADC_CODE


def compile_program(
    experiment: Experiment, bench: Bench, build: Build, readout: LinearReadout | None = None
) -> Program:
    core = experiment.core_setup(bench, build)
    settings = dict(core.registers)
    masks = _add_masks(settings, experiment, core.drive_codes_per_unit, core.state_codes_per_unit)
    program = Program(settings, masks, core.state_codes_per_unit, core.decibels, core.drive)
    if readout is None:
        return program
    states = experiment.layers * experiment.nodes
    counts = states, experiment.inputs * experiment.readout_sees_input
    scales = np.repeat([program.state_codes_per_unit, INPUT_CODES_PER_UNIT], counts)
    held = HeldReadout.of(readout, scales, states)
    return replace(program, settings=program.settings | held.registers, readout=held)


def scope_program(codes: Codes, registers: dict[str, int], build: Build) -> tuple[Program, Floats]:
    """A program that plays and records single samples, and ``codes`` as its one sequence.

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


def _add_masks(
    settings: dict[str, int], experiment: Experiment, drive_scale: float, state_scale: float
) -> list[Codes]:
    """The masks as codes. Their sizes and gains go into ``settings``."""
    settings |= {
        "inputs": experiment.inputs,
        "layers": experiment.layers,
        "nodes": experiment.nodes,
        "readout": ReadoutKind.STATES,
    }
    masks = []
    for layer, (mask, beta) in enumerate(zip(experiment.masks, experiment.betas, strict=True)):
        codes, weight_per_code = quantise_mask(mask)
        operand_scale = state_scale if layer else INPUT_CODES_PER_UNIT
        dac_codes_per_sum = beta * drive_scale * weight_per_code / operand_scale
        settings[f"gain{layer}"], settings[f"shift{layer}"] = _gain(dac_codes_per_sum, layer)
        masks.append(codes)
    return masks


def quantise_mask(mask: Floats) -> tuple[Codes, float]:
    """A mask of any scale as the FPGA holds it, and the weight that one code stands for."""
    weight_per_code = (float(np.abs(mask).max()) or 1.0) / _HIGH
    return np.rint(mask / weight_per_code).astype(np.int16), weight_per_code


def _gain(dac_codes_per_sum: float, layer: int) -> tuple[int, int]:
    """The gain and shift that give a factor most precisely."""
    unshifted = dac_codes_per_sum * 2 ** (formats.SUM_SHIFT + 1)
    for shift in range(_MAX_SHIFT, -1, -1):
        if abs(unshifted * 2**shift) <= _MAX_GAIN:
            return round(unshifted * 2**shift), shift
    raise LimitError(
        f"beta times the mask of layer {layer + 1} is {abs(unshifted) / _MAX_GAIN:.3g} times "
        "the gateware's largest gain"
    )
