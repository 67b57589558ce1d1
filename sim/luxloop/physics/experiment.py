"""Reservoirs with every value decided, in physical units: what a board is asked to run."""

import math
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from luxloop.spec.arrays import Floats
from luxloop.spec.cells import (
    HIGHEST,
    IMAGE_SHIFT_BITS,
    PIXEL_SHIFT,
    UNIT_SHIFT,
    WEIGHT_SHIFT_BITS,
    ArraySetup,
)
from luxloop.spec.errors import LimitError

# Scaled input has unit variance, and seldom drives a cell further than this many times its rms.
_PIXEL_HEADROOM = 6


@dataclass(frozen=True, eq=False)
class Experiment:
    """Layer ``l`` is driven by ``betas[l] * masks[l] @ u``.

    ``u`` is the input frame for layer 0, and the previous layer's states after that.

    Attributes
    ----------
    masks : ``(nodes, inputs)`` for layer 0, then ``(nodes, nodes)`` for each later layer.
    betas : the input gain of each layer.
    """

    masks: tuple[Floats, ...]
    betas: tuple[float, ...]

    readout_sees_input: ClassVar[bool] = True

    @property
    def layers(self) -> int:
        return len(self.masks)

    @property
    def nodes(self) -> int:
        return int(self.masks[0].shape[0])

    @property
    def inputs(self) -> int:
        return int(self.masks[0].shape[1])


@dataclass(frozen=True, eq=False)
class DelayExperiment(Experiment):
    """The drive, plus ``bias``, is the modulator's phase in radians.

    Attributes
    ----------
    alpha : the feedback gain; or one for each layer, which digital feedback makes up.
    bias : the modulator's operating point, in radians from quadrature.
    samples_per_node : the length of a node's slot.
    settle : samples dropped at the start of each slot.
    gap : seconds between passes; None for as long as the loop takes to empty.
    cancel : whether the FPGA cancels the echoes of each pass, if it can, which shortens the gap.
    optical_alpha : the feedback that the attenuator gives; None for the strongest of ``alpha``.
    """

    alpha: float | tuple[float, ...]
    bias: float
    samples_per_node: int
    settle: int
    gap: float | None = None
    cancel: bool = True
    optical_alpha: float | None = None

    readout_sees_input = False

    @property
    def alphas(self) -> tuple[float, ...]:
        return self.alpha if isinstance(self.alpha, tuple) else (self.alpha,) * self.layers

    @property
    def attenuator_alpha(self) -> float:
        return max(self.alphas, key=abs) if self.optical_alpha is None else self.optical_alpha


@dataclass(frozen=True, eq=False)
class CellularExperiment(Experiment):
    """One layer of cells, numbered row by row: ``x = clip(template * x + drive + bias, -1, 1)``.

    Attributes
    ----------
    template : nine weights, row by row. The first is that of the neighbour above and to the left.
    rows, columns, top, left : the window's size, and its place on the chip.
    array : ``"chip"``, or ``"fabric"`` for the digital array in the FPGA.
    """

    template: tuple[float, ...]
    rows: int
    columns: int
    top: int
    left: int
    array: str
    bias: float = 0.0

    @property
    def saturating_input(self) -> float:
        """A drive beyond this saturates its cell, whatever the neighbours hold."""
        return 1 + sum(map(abs, self.template))

    def array_setup(self) -> ArraySetup:
        """The finest ranges that hold the template and the masked input."""
        largest = max(map(abs, self.template))
        weight_shift = _doublings(largest, least=1)
        if weight_shift >> WEIGHT_SHIFT_BITS:
            most = 1 << (1 << WEIGHT_SHIFT_BITS) - 1
            raise LimitError(f"an array takes template weights up to {most}, not {largest:g}")
        codes = np.rint(np.ldexp(self.template, UNIT_SHIFT - weight_shift))
        rms = abs(self.betas[0]) * np.linalg.norm(self.masks[0], axis=1).max()
        reach = min(_PIXEL_HEADROOM * rms + abs(self.bias), self.saturating_input)
        image_shift = _doublings(reach, least=2.0 ** (PIXEL_SHIFT - UNIT_SHIFT))
        return ArraySetup(
            self.top,
            self.left,
            self.rows,
            self.columns,
            tuple(int(code) for code in np.clip(codes, -HIGHEST, HIGHEST)),
            weight_shift,
            min(image_shift, (1 << IMAGE_SHIFT_BITS) - 1),
        )


@dataclass(frozen=True, eq=False)
class EchoStateExperiment(Experiment):
    """``x = tanh(alpha * recurrent[l] @ x + drive)``; each matrix has a spectral radius of 1."""

    alpha: float
    recurrent: tuple[Floats, ...]


def _doublings(size: float, *, least: float) -> int:
    """How often a range of ``least`` must double to hold ``size``."""
    return math.ceil(math.log2(max(size / least, 1)))
