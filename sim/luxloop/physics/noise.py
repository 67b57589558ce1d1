"""Fast, reproducible Gaussian noise: slices of a fixed table, chosen by seed and step count."""

from functools import cache

import numpy as np
from numba import njit
from numpy.typing import NDArray

from luxloop.spec.cells import CHIP_SIDE

_STARTS = 1 << 16
_MAX_BLOCK = CHIP_SIDE**2


@cache
def noise_table() -> NDArray[np.float32]:
    """Return the table of samples, with zero mean and unit variance."""
    # Unlike `Generator`, `RandomState` gives the same numbers in every release of NumPy.
    draws = np.random.RandomState(0).standard_normal(_STARTS + _MAX_BLOCK)
    return np.array((draws - draws.mean()) / draws.std(), np.float32)


def noise_key(seed: int) -> int:
    """Hash a seed of any size to the 64-bit key that `noise_start` takes."""
    return int(np.random.SeedSequence(seed).generate_state(1, np.uint64).view(np.int64)[0])


@njit(inline="always")
def noise_start(key: int, block: int) -> int:
    """Return the table offset for a block of noise: the SplitMix64 hash of its number."""
    z = np.uint64(key) + np.uint64(block) * np.uint64(0x9E3779B97F4A7C15)
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return int(np.int64(z >> np.uint64(32))) % _STARTS
