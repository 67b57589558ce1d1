"""Plays the test signals of a calibration on any board, and checks what comes back."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from luxloop.driver.board import Board, Stimulus
from luxloop.driver.clipping import ClippingWarning
from luxloop.physics.loop import NOISE_SAMPLES
from luxloop.spec.arrays import Floats
from luxloop.spec.errors import AdcClippingError, InputError
from luxloop.spec.formats import ADC_BITS, signed_range

LONGEST, SHORTEST = 32_768, 4096
_WARM_UP = 16_384
_MAX_CLIPPED = 0.05


@dataclass(frozen=True, eq=False)
class Recording:
    """A stimulus and its answer. ``clipped`` marks the samples at the ADC's rails."""

    stimulus: Stimulus
    answer: Floats
    clipped: np.ndarray

    @property
    def drive(self) -> Floats:
        """DAC codes from the rest."""
        return self.stimulus.codes - float(self.stimulus.rest)

    def rescaled(self, scale: float, offset: float) -> "Recording":
        return replace(self, answer=(self.answer - offset) * scale)

    def check_clipping(self) -> None:
        if self.clipped.mean() > _MAX_CLIPPED:
            raise AdcClippingError(
                f"the ADC clipped in {self.clipped.sum():,} of {len(self.clipped):,} samples: "
                "lower the light, or the detector's gain or offset"
            )


class Recorder:
    """All that it plays follows from ``seed`` and from the answers so far.

    Attributes
    ----------
    scale, offset : turn an answer into ADC codes, for a board that has none of its own.
    """

    def __init__(self, board: Board, seed: int) -> None:
        assert board.bench is not None
        if board.longest_recording < SHORTEST:
            raise InputError(
                f"calibration needs recordings of {SHORTEST:,} samples, and the {board.name} board "
                f"makes at most {board.longest_recording:,}"
            )
        self.board, self.limit = board, board.bench.dac_limit_code
        self.longest = min(LONGEST, board.longest_recording)
        self.random = np.random.default_rng(seed)
        self.scale, self.offset = 1.0, 0.0

    def steps(self, count: int, *holds: int) -> Floats:
        """Levels from -1 to 1 at random, each held for one of ``holds``."""
        count = min(count, self.longest)
        return self.random.uniform(-1, 1, count).repeat(self.random.choice(holds, count))[:count]

    def usual(self, count: int) -> Floats:
        """A drive like a reservoir's, with a slow part that shows the coupling."""
        return 1.1 * self.steps(count, 1, 2, 3, 4, 6, 8, 8, 8, 16) + 0.4 * self.steps(
            count, 64, 256
        )

    def stimulus(self, rest: float, drive: Floats, decibels: float) -> Stimulus:
        """``drive`` about ``rest``, both in DAC codes, within the DAC's limit."""
        rest = np.clip(round(rest), -self.limit, self.limit)
        drive = np.clip(drive[: self.longest], -32767, 32767)
        codes = np.clip(np.rint(rest + drive), -self.limit, self.limit).astype(np.int16)
        return Stimulus(codes, decibels, int(rest), _WARM_UP)

    def record(self, stimuli: Sequence[Stimulus]) -> list[Recording]:
        with warnings.catch_warnings(action="ignore", category=ClippingWarning):
            answers = self.board.record(stimuli, seed=int(self.random.integers(1 << 32)))
        rails = signed_range(ADC_BITS) if self.board.records_codes else ()
        return [
            Recording(stimulus, answer, np.isin(answer, rails)).rescaled(self.scale, self.offset)
            for stimulus, answer in zip(stimuli, map(np.asarray, answers), strict=True)
        ]


def detrended(signal: Floats) -> Floats:
    """Without its offset, and without what hum, drift or a slow corner add in one recording."""
    basis = trend_basis(len(signal))
    return np.asarray(signal - basis @ (basis.T @ signal))


def trend_basis(count: int) -> Floats:
    return np.linalg.qr(np.vander(np.linspace(-1, 1, count), 3))[0]


def state_rms(signal: Floats) -> float:
    """The rms after as much averaging as a node gets."""
    return float(np.convolve(detrended(signal), [1 / NOISE_SAMPLES] * NOISE_SAMPLES, "valid").std())
