"""From an experiment in physical units to register values and codes, and back."""

import math
from dataclasses import dataclass

import numpy as np

from luxloop.spec import formats
from luxloop.spec.arrays import Codes, Floats
from luxloop.spec.bench import Bench
from luxloop.spec.cells import ArraySetup
from luxloop.spec.errors import InputError, LimitError
from luxloop.spec.experiment import CellularExperiment, DelayExperiment, Experiment
from luxloop.spec.registers import PlantKind

# Inputs are scaled to about unit variance, so this leaves room for 32 standard deviations.
INPUT_CODES_PER_UNIT = 1024.0

CHIP_TIMEOUT = 1e-3  # seconds

_LOW, _HIGH = formats.signed_range(formats.VALUE_BITS)
_MAX_GAIN = formats.signed_range(formats.GAIN_BITS)[1]
_MAX_SHIFT = (1 << formats.SHIFT_BITS) - 1
_MAX_GAP = (1 << formats.GAP_BITS) - 1


@dataclass(frozen=True)
class Program:
    """What the driver sends to a board before it starts it.

    Attributes
    ----------
    alpha : what to set the attenuator to; None if the loop is not used.
    drive : what the masked input goes to, in a warning that it clipped; None if that is harmless.
    """

    settings: dict[str, int]
    masks: list[Codes]
    state_codes_per_unit: float
    alpha: float | None
    drive: str | None

    def encode(self, frames: Floats, layer: int) -> tuple[Codes, int]:
        """The operands of ``layer`` as codes, and how many of them were clipped."""
        scale = self.state_codes_per_unit if layer else INPUT_CODES_PER_UNIT
        exact = np.rint(np.multiply(frames, scale, dtype=np.float64))
        if not np.count_nonzero(np.abs(exact) > _HIGH):
            return exact.astype(np.int16), 0
        codes = np.clip(exact, _LOW, _HIGH)
        return codes.astype(np.int16), int(np.count_nonzero(codes != exact))

    def decode(self, codes: Codes) -> Floats:
        return codes / self.state_codes_per_unit


def compile_program(experiment: Experiment, bench: Bench) -> Program:
    if isinstance(experiment, DelayExperiment):
        return _loop_program(experiment, bench)
    if isinstance(experiment, CellularExperiment):
        return _cellular_program(experiment, bench)
    raise InputError("the gateware runs only delay and cellular reservoirs")


def _loop_program(experiment: DelayExperiment, bench: Bench) -> Program:
    kept = experiment.samples_per_node - experiment.settle
    average_scale = round((formats.STATE_PER_ADC_CODE << formats.AVERAGE_SHIFT) / kept)
    # What the rounded scale really gives, so that states carry no error from it.
    state_scale = bench.adc_codes_per_unit * kept * average_scale / (1 << formats.AVERAGE_SHIFT)
    offset = math.remainder(experiment.bias - bench.phase, 2 * math.pi)
    settings = {
        "plant": PlantKind.LOOP,
        "samples_per_node": experiment.samples_per_node,
        "settle": experiment.settle,
        "average_scale": average_scale,
        "latency": bench.latency,
        "gap": _gap_samples(experiment, bench),
        "offset": round(offset * bench.dac_codes_per_radian),
    }
    masks = _add_masks(settings, experiment, bench.dac_codes_per_radian, state_scale)
    return Program(settings, masks, state_scale, experiment.alpha, "DAC")


def _cellular_program(experiment: CellularExperiment, bench: Bench) -> Program:
    setup, state_scale = ArraySetup.of(experiment), float(-_LOW)
    settings = setup.registers() | {
        "plant": PlantKind[experiment.array.upper()],
        # Here a slot only paces the multiplier, which is faster than any array.
        "samples_per_node": 4,
        "settle": 0,
        "offset": 0,
        "chip_timeout": math.ceil(CHIP_TIMEOUT * bench.sample_rate),
    }
    masks = _add_masks(settings, experiment, setup.pixel_codes_per_unit, state_scale)
    harmless = setup.pixel_range >= experiment.saturating_input
    return Program(settings, masks, state_scale, None, None if harmless else "input image")


def _add_masks(
    settings: dict[str, int], experiment: Experiment, drive_scale: float, state_scale: float
) -> list[Codes]:
    """The masks as codes. Their sizes and gains go into ``settings``."""
    settings |= {
        "inputs": experiment.inputs,
        "layers": experiment.layers,
        "nodes": experiment.nodes,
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


def _gap_samples(experiment: DelayExperiment, bench: Bench) -> int:
    alpha = experiment.alpha
    if abs(alpha) >= 1:
        raise InputError(f"at alpha = {alpha:g} the loop would never empty between utterances")
    seconds = bench.emptying_time(alpha) if experiment.gap is None else experiment.gap
    if seconds * bench.sample_rate > _MAX_GAP:
        cause = f" for the loop to empty at alpha = {alpha:g}" if experiment.gap is None else ""
        raise LimitError(
            f"the gateware's gap is at most {_MAX_GAP / bench.sample_rate:.3g} s, "
            f"not {seconds:.3g} s{cause}"
        )
    return math.ceil(seconds * bench.sample_rate)
