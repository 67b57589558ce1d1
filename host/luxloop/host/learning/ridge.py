"""Ridge regression from running sums, with its strength chosen by cross-validation."""

import math
from collections import Counter, defaultdict
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from luxloop.host.learning.dual_ridge import DualRidge
from luxloop.spec.arrays import Floats

# The penalty is on the mean squared error, so a strength means the same for any amount of data.
STRENGTHS = np.logspace(-8, 2, 41)

_BLOCK_ROWS = 2048


@dataclass(frozen=True, eq=False)
class RidgeFit:
    """``outputs = rows @ weights + bias``. ``loss`` is the cross-validated mean squared error."""

    weights: Floats
    bias: Floats
    strength: float
    loss: float

    def outputs(self, rows: Floats) -> Floats:
        return rows @ self.weights + self.bias

    def rescaled(self, factor: Floats, offset: Floats | float) -> "RidgeFit":
        """The fit whose outputs are ``factor`` times these, plus ``offset``."""
        return replace(self, weights=self.weights * factor, bias=self.bias * factor + offset)


class FoldedRidge:
    """Gathers rows by fold, in memory that does not grow with their number.

    Each fold keeps the Gram matrix of ``[features, targets, 1]``. That holds all that a fit or a
    squared error needs, and the training share of a fold is the total less that fold.
    """

    def __init__(self, *, outputs: int) -> None:
        self._outputs = outputs
        self._pending: dict[int, list[tuple[Floats, Floats]]] = defaultdict(list)
        self._pending_rows: Counter[int] = Counter()
        self._grams: dict[int, Floats] = {}

    def add(self, fold: int, features: Floats, targets: Floats) -> None:
        """Add rows of features. ``targets`` is one row for them all, or one for each."""
        self._pending[fold].append((features, targets))
        self._pending_rows[fold] += len(features)
        if self._pending_rows[fold] >= _BLOCK_ROWS:
            self._flush(fold)

    def solve(self, strengths: Floats = STRENGTHS) -> RidgeFit:
        """Fit all the rows, at whichever of ``strengths`` predicts held-out folds best."""
        losses = self.losses(strengths)
        best = int(np.argmin(losses))
        weights, bias = self._solver.coefficients(strengths[best])
        return RidgeFit(weights, bias, float(strengths[best]), float(losses[best]))

    def losses(self, strengths: Floats = STRENGTHS) -> Floats:
        """The cross-validated mean squared error at each strength."""
        return self._solver.squared_errors(strengths) / (self._solver.count * self._outputs)

    def fit_without(self, fold: int, strength: float) -> RidgeFit:
        """The fit that cross-validation tests ``fold`` with."""
        return RidgeFit(*self._solver.coefficients(strength, without=fold), strength, math.nan)

    def gram(self) -> Floats:
        """The Gram matrix of ``[features, 1]``, over all rows."""
        total = np.sum(list(self._all_grams().values()), axis=0)
        kept = np.r_[: len(total) - self._outputs - 1, -1]
        return np.asarray(total[np.ix_(kept, kept)])

    def first_features(self, count: int) -> "FoldedRidge":
        """The regression of the same rows with only their first ``count`` features."""
        narrow, kept = FoldedRidge(outputs=self._outputs), np.r_[:count, -self._outputs - 1 : 0]
        narrow._grams = {n: gram[np.ix_(kept, kept)] for n, gram in self._all_grams().items()}
        return narrow

    @cached_property
    def _solver(self) -> "DualRidge | _PrimalRidge":
        """No rows may be added once this is known."""
        filled = sorted(self._pending)
        blocks = [block for fold in filled for block in self._pending[fold]]
        if not self._grams and self._pending_rows.total() < blocks[0][0].shape[1]:
            rows = self._stacked(blocks)
            folds = np.repeat(filled, [self._pending_rows[fold] for fold in filled])
            return DualRidge(rows[:, : -self._outputs - 1], rows[:, -self._outputs - 1 : -1], folds)
        return _PrimalRidge(self._all_grams(), self._outputs)

    def _all_grams(self) -> dict[int, Floats]:
        for fold in self._pending:
            self._flush(fold)
        return dict(sorted(self._grams.items()))

    def _flush(self, fold: int) -> None:
        if self._pending[fold]:
            rows = self._stacked(self._pending[fold])
            self._grams[fold] = self._grams.get(fold, 0) + rows.T @ rows
            self._pending[fold], self._pending_rows[fold] = [], 0

    def _stacked(self, blocks: list[tuple[Floats, Floats]]) -> Floats:
        width, count = blocks[0][0].shape[1], sum(len(features) for features, _ in blocks)
        rows, end = np.empty((count, width + self._outputs + 1)), 0
        for features, targets in blocks:
            start, end = end, end + len(features)
            rows[start:end, :width], rows[start:end, width:-1] = features, targets
        rows[:, -1] = 1
        return rows


class _PrimalRidge:
    """The fits of all rows, and of all but each fold, from the folds' Gram matrices."""

    def __init__(self, grams: dict[int, Floats], outputs: int) -> None:
        self._grams, self._outputs = grams, outputs
        self._total = sum(grams.values(), start=np.zeros(()))
        self._paths = {fold: _Path(self._total - gram, outputs) for fold, gram in grams.items()}
        self.count = self._total[-1, -1]

    def coefficients(self, strength: float, without: int | None = None) -> tuple[Floats, Floats]:
        path = _Path(self._total, self._outputs) if without is None else self._paths[without]
        return path.coefficients(strength)

    def squared_errors(self, strengths: Floats) -> Floats:
        errors = (path.squared_errors(self._grams[n], strengths) for n, path in self._paths.items())
        return np.asarray(sum(errors))


def _moments(gram: Floats) -> tuple[Floats, Floats]:
    """The mean and the covariance of ``[features, targets]``."""
    mean = gram[-1, :-1] / gram[-1, -1]
    return mean, gram[:-1, :-1] / gram[-1, -1] - np.outer(mean, mean)


class _Path:
    """The fits of one Gram matrix at every strength, from one decomposition."""

    def __init__(self, gram: Floats, outputs: int) -> None:
        self._width = width = len(gram) - outputs - 1
        self._mean, covariance = _moments(gram)
        values, self._vectors = np.linalg.eigh(covariance[:width, :width])
        self._values = np.maximum(values, 0)[:, None]
        self._projected = self._vectors.T @ covariance[:width, width:]

    def coefficients(self, strength: float) -> tuple[Floats, Floats]:
        weights = self._vectors @ (self._projected / (self._values + strength))
        return weights, self._mean[self._width :] - self._mean[: self._width] @ weights

    def squared_errors(self, held_out: Floats, strengths: Floats) -> Floats:
        """The sum of squared errors over the rows of another Gram matrix, at each strength."""
        width, vectors, projected = self._width, self._vectors, self._projected
        mean, covariance = _moments(held_out)
        about_fit = covariance + np.outer(mean - self._mean, mean - self._mean)
        # In the eigenvectors' basis, the error is a quadratic form in these factors.
        factors = 1 / (self._values + strengths)
        square = (vectors.T @ about_fit[:width, :width] @ vectors) * (projected @ projected.T)
        linear = ((vectors.T @ about_fit[:width, width:]) * projected).sum(axis=1, keepdims=True)
        mean_errors = (factors * (square @ factors - 2 * linear)).sum(axis=0)
        return (mean_errors + np.trace(about_fit[width:, width:])) * held_out[-1, -1]  # type: ignore[no-any-return]
