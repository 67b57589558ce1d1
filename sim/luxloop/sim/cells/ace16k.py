"""A behavioural model of an ACE16k-like chip. `docs/cellular.md` gives its equations."""

import math
from functools import lru_cache

import numpy as np
from numba import njit
from numpy.typing import NDArray
from scipy.linalg import expm

from luxloop.physics.bench import Chip
from luxloop.physics.noise import noise_key, noise_start, noise_table
from luxloop.spec.arrays import Codes, Floats
from luxloop.spec.cells import CHIP_SIDE, HIGHEST, PIXEL_SHIFT, TAPS, UNIT_SHIFT, ArraySetup

_UNIT = 1 << UNIT_SHIFT
# The thermal drift is a sum of sines with these periods, in units of `Chip.drift_steps`.
_PERIODS = np.array([1.0, 2.618, 6.854])


class Ace16k:
    """128 x 128 analogue cells, of which a window is active. States are kept as 8-bit images."""

    def __init__(self, chip: Chip, *, seed: int = 0) -> None:
        self.chip = chip
        self.restart(seed)

    def restart(self, seed: int) -> None:
        """Reseed the noise and the thermal drift."""
        self._key, self._steps = noise_key(seed), 0
        phases = np.random.SeedSequence(seed, spawn_key=(1,)).generate_state(len(_PERIODS))
        # For each sine: radians a step, phase, and amplitude.
        rates = 2 * math.pi / (self.chip.drift_steps * _PERIODS)
        amplitudes = np.full(len(_PERIODS), self.chip.drift * math.sqrt(2 / len(_PERIODS)))
        self._drift_sines = np.column_stack([rates, 2 * math.pi * phases / 2**32, amplitudes])

    def set_up(self, setup: ArraySetup) -> None:
        """Select the window and load the template, applying each cell's mismatch."""
        top, left = setup.window_top, setup.window_left
        self._shape = rows, columns = setup.window_rows, setup.window_columns
        errors = _mismatch(self.chip.serial)[:, top : top + rows, left : left + columns]
        self._gains = 1 + self.chip.gain_mismatch * errors[:-1]
        self._offsets = _UNIT * self.chip.offset_mismatch * errors[-1]
        # In state codes, for each code of a neighbour's state and then of the pixel.
        exact = [weight << setup.weight_shift for weight in setup.weights]
        exact.append(1 << (PIXEL_SHIFT + setup.image_shift))
        self._weights = np.ascontiguousarray(self._gains * np.reshape(exact, (-1, 1, 1)) / _UNIT)
        self._states = np.zeros((rows + 2, columns + 2))

    def clear(self) -> None:
        self._states.fill(0)

    def step(self, pixels: Codes) -> Codes:
        """Run one step for each frame of ``(frames, cells)`` pixels, and return the states."""
        first, self._steps = self._steps, self._steps + len(pixels)
        noise = _UNIT * self.chip.noise
        arrays = self._states, self._weights, self._offsets, self._drift_sines, noise_table()
        return _step(pixels, *arrays, noise, self._key, first)

    def weigh_and_diffuse(self, states: Codes, masks: Codes, gain: float, spread: float) -> Codes:
        """Compute a readout on the chip, and return the centre cell's ``(frames, masks)`` codes.

        Each cell multiplies its state by its pixel of a mask. The products then diffuse through
        the window's resistive grid for ``spread`` of its slowest time constants, and the centre
        cell is amplified by ``gain`` and read.
        """
        shares = np.outer(*(_diffusion(side, max(self._shape), spread) for side in self._shape))
        factors = (shares * self._gains[-1]).ravel() * masks / _UNIT
        random = np.random.default_rng([self._key % 2**64, self._steps])
        steps = self._steps + np.arange(len(states))[:, None]
        self._steps += len(states)
        rates, phases, amplitudes = self._drift_sines.T
        drift_gain = 1 + np.sin(steps * rates + phases) @ amplitudes
        mean = drift_gain[:, None] * (states @ factors.T) + (shares * self._offsets).sum()
        # The cells' own noise averages out with them; that of the reading does not.
        noise = _UNIT * self.chip.noise * math.sqrt(1 + gain**2 * (shares**2).sum())
        read = gain * mean + noise * random.standard_normal(mean.shape)
        return np.clip(np.floor(read + 0.5), -HIGHEST, HIGHEST).astype(np.int16)  # type: ignore[no-any-return]


@lru_cache(maxsize=4)
def _mismatch(serial: int) -> Floats:
    """Return each cell's standard normal errors: nine weights, the pixel gain, the offset."""
    seed = np.random.SeedSequence(serial).generate_state(1)
    return np.random.RandomState(seed).standard_normal((TAPS + 2, CHIP_SIDE, CHIP_SIDE))


@lru_cache(maxsize=8)
def _diffusion(side: int, longest: int, spread: float) -> Floats:
    """Return each cell's weight in the centre of a line after diffusion, with insulated ends."""
    flow = np.eye(side, k=1) + np.eye(side, k=-1)
    flow -= np.diag(flow.sum(axis=1))
    slowest = 2 - 2 * math.cos(math.pi / longest)
    return expm(flow * spread / slowest)[side // 2]  # type: ignore[no-any-return]


@njit(cache=True, nogil=True)
def _step(
    pixels: Codes,
    states: Floats,
    weights: Floats,
    offsets: Floats,
    drift_sines: Floats,
    table: NDArray[np.float32],
    noise: float,
    key: int,
    first: int,
) -> Codes:
    """Run the cell equation for each frame, updating the zero-padded ``states`` in place."""
    rows, columns = offsets.shape
    outputs = np.empty(pixels.shape, np.int16)
    for frame in range(len(pixels)):
        drift_gain = 1.0
        for rate, phase, amplitude in drift_sines:
            drift_gain += amplitude * math.sin(rate * (first + frame) + phase)
        draws = table[noise_start(key, first + frame) :]
        for row in range(rows):
            for column in range(columns):
                cell = row * columns + column
                total = weights[TAPS, row, column] * pixels[frame, cell]
                for down in range(3):
                    for across in range(3):
                        weight = weights[3 * down + across, row, column]
                        total += weight * states[row + down, column + across]
                total = drift_gain * total + offsets[row, column] + noise * draws[cell]
                outputs[frame, cell] = min(max(np.floor(total + 0.5), -HIGHEST), HIGHEST)
        for row in range(rows):
            for column in range(columns):
                states[row + 1, column + 1] = outputs[frame, row * columns + column]
    return outputs
