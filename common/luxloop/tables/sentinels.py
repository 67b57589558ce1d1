"""Numbers that stand for a missing value, such as -9999."""

import numpy as np

from luxloop.spec.arrays import Floats

SMALLEST_CODE = 99
MIN_OTHERS = 10  # other values needed to call one a sentinel
_NINES = [float("9" * n + tail) for n in range(2, 11) for tail in ("", ".9", ".99", ".999", ".25")]
_POSITIVE = [code for code in _NINES if code >= 999] + [6999, 7777, 7999, 8888]
_CODES = np.array([*_POSITIVE, *np.negative(_POSITIVE + _NINES)])
# A converter clips at these too, but then it does so on every pulse.
_INTEGER_LIMITS = [-(2**15), 1 - 2**15, 2**15 - 1, 2**16 - 1, -(2**31), 2**31 - 1, 2**32 - 1]
_HUGE = 1e20  # netCDF fills with 9.97e36, and instruments answer 9.91e37
# Thresholds on a value's distance from all the others, in multiples of their range.
_FAR_FOR_NEGATIVE_CODE, _FAR_FOR_CODE, _FAR_FOR_ANY = 1, 3, 1e4


def find_sentinel(values: Floats) -> tuple[int, int, str] | None:
    """Find a sentinel in finite ``values``. Return its row, its column and a message, or None.

    A sentinel is a customary code that lies far from all other values of its column, or any one
    large value that lies absurdly far. Real spikes are neither.
    """
    ends = np.stack([values.min(axis=0), values.max(axis=0)]).astype(float)
    for channel in np.flatnonzero(np.abs(ends).max(axis=0) >= SMALLEST_CODE):
        column = values[:, channel].astype(float)
        codes = np.isin(column, _CODES.astype(values.dtype)) | (np.abs(column) >= _HUGE)
        peak = np.abs(column).argmax()
        is_lone = abs(column[peak]) >= 1000 and np.count_nonzero(column == column[peak]) == 1
        suspects = codes.copy()
        suspects[peak] |= is_lone
        if not suspects.any() or suspects.all():
            continue
        rest, rows = column[~suspects], np.flatnonzero(suspects)
        low, high, found = rest.min(), rest.max(), column[rows]
        if low == high and not (codes.any() and len(rows) == 1):
            continue  # two levels make a pulse train
        is_code = codes[rows] | np.isin(found, _INTEGER_LIMITS)
        far = np.where(found < 0, _FAR_FOR_NEGATIVE_CODE, _FAR_FOR_CODE)
        gaps = np.maximum(low - found, found - high)
        is_far = gaps > np.where(is_code, far, _FAR_FOR_ANY) * (high - low)
        if len(rest) >= MIN_OTHERS and is_far.any():
            problem = (
                f"{found[is_far][0]:g} looks like a code for a missing value, since the others "
                f"lie between {low:g} and {high:g}; fill it in, or remove it"
            )
            return int(rows[is_far][0]), int(channel), problem
    return None
