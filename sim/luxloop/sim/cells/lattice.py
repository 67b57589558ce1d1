"""The ideal discrete-time lattice."""

import numpy as np
from numba import njit

from luxloop.spec.arrays import Floats


@njit(cache=True, nogil=True)
def run_lattice(drive: Floats, template: Floats) -> Floats:
    """``x = clip(template * x + drive, -1, 1)`` from rest, for ``(frames, rows, columns)``.

    The product is a correlation with the 3 x 3 ``template``, and cells outside are 0.
    """
    frames, rows, columns = drive.shape
    states = np.empty_like(drive)
    padded = np.zeros((rows + 2, columns + 2))
    for frame in range(frames):
        for row in range(rows):
            for column in range(columns):
                total = drive[frame, row, column]
                for down in range(3):
                    for across in range(3):
                        total += template[down, across] * padded[row + down, column + across]
                states[frame, row, column] = min(max(total, -1.0), 1.0)
        for row in range(rows):
            for column in range(columns):
                padded[row + 1, column + 1] = states[frame, row, column]
    return states
