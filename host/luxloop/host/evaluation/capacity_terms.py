"""The targets of a capacity: products of orthogonal polynomials of past inputs."""

from collections import Counter
from collections.abc import Iterator
from itertools import combinations_with_replacement

import numpy as np

from luxloop.spec.arrays import Floats

# Pairs of a variable and its degree. Variable ``lag * channels + channel`` is a past input.
Term = tuple[tuple[int, int], ...]


def orthogonal_polynomials(drive: Floats, degree: int) -> Floats:
    """Return ``(degree + 1, steps)`` polynomial values, orthonormal over the drive's samples.

    For a uniform drive these are Legendre's. A drive of ``n`` levels has none from degree ``n`` on,
    and those rows are 0.
    """
    scaled, rows = (drive - drive.mean()) / drive.std(), np.zeros((degree + 1, len(drive)))
    rows[0] = 1
    for order in range(1, degree + 1):
        row = scaled * rows[order - 1]
        row -= (rows @ row / len(drive)) @ rows
        if row.std() < 1e-6:
            break
        rows[order] = row / row.std()
    return rows


def terms_ending_at(variable: int, degree: int, earliest: int = 0) -> Iterator[Term]:
    """Yield each term of ``degree`` that has ``variable``, and others from ``earliest`` to it."""
    for others in combinations_with_replacement(range(earliest, variable + 1), degree - 1):
        yield tuple(Counter((*others, variable)).items())


class PolynomialBasis:
    """Evaluates terms at every step after the first ``skipped``."""

    def __init__(self, drive: Floats, degree: int, skipped: int) -> None:
        rows = [orthogonal_polynomials(channel, degree) for channel in drive.T]
        self._polynomials, self._skipped = np.array(rows, np.float32), skipped
        self._exists = [[row.any() for row in channel] for channel in rows]

    def exists(self, term: Term) -> bool:
        """Return whether the drive has enough levels for every polynomial in ``term``."""
        channels = len(self._exists)
        return all(self._exists[variable % channels][order] for variable, order in term)

    def values(self, terms: list[Term]) -> Floats:
        """Return a row for each term, with a mean of 0 and a norm of 1."""
        channels, _, steps = self._polynomials.shape
        rows = np.ones((len(terms), steps - self._skipped), np.float32)
        for row, term in zip(rows, terms, strict=True):
            for variable, order in term:
                lag, channel = divmod(variable, channels)
                row *= self._polynomials[channel, order, self._skipped - lag : steps - lag]
            row -= row.mean()
            row /= np.sqrt(row @ row) or 1
        return rows
