"""Readouts that go on learning in floating point, by least mean or recursive least squares."""

from dataclasses import replace

import numpy as np
from numba import njit

from luxloop.driver.streams.job import FrameReadout, Learning, Streamed
from luxloop.host.learning.linear.ridge import RidgeFit
from luxloop.spec.arrays import Floats


def least_mean_squares(states: Floats, readout: FrameReadout, learning: Learning) -> Streamed:
    """The FPGA's online training, in floating point. Each output precedes its update."""
    constant = learning.constant
    features = np.column_stack([states - readout.centre, np.full(len(states), constant)])
    weights = np.vstack([readout.weights, readout.bias / constant])
    symbols = np.empty(0) if learning.symbols is None else learning.symbols
    given = (features, learning.targets, learning.rates, symbols)
    outputs = _descend(weights, *(np.ascontiguousarray(each, np.float64) for each in given))
    return Streamed(outputs, replace(readout, weights=weights[:-1], bias=weights[-1] * constant))


@njit(cache=True, nogil=True)
def _descend(
    weights: Floats, features: Floats, targets: Floats, rates: Floats, symbols: Floats
) -> Floats:
    """Run least mean squares, updating ``weights`` in place. Returns the outputs."""
    outputs = np.zeros(targets.shape)
    for frame in range(len(features)):
        for n in range(targets.shape[1]):
            for k in range(len(weights)):
                outputs[frame, n] += weights[k, n] * features[frame, k]
            output, target = outputs[frame, n], targets[frame, n]
            if np.isnan(target):
                target = symbols[np.abs(symbols - output).argmin()] if len(symbols) else output
            for k in range(len(weights)):
                weights[k, n] += rates[frame] * (target - output) * features[frame, k]
    return outputs


def updated_gram(gram: Floats, rows: Floats, forgetting: float) -> Floats:
    """The Gram matrix of ``[features, 1]``, after more rows. Each ages those before it."""
    weighted = _weighted(rows, forgetting)
    return forgetting ** len(rows) * gram + weighted.T @ np.column_stack([rows, np.ones(len(rows))])


def recursive_least_squares(
    fit: RidgeFit,
    gram: Floats,
    rows: Floats,
    targets: Floats,
    forgetting: float,
    taken: Floats | None = None,
) -> RidgeFit:
    """The ridge regression of all rows so far, from the last one and the new rows alone.

    ``gram`` is from `updated_gram`, and so holds the new rows too. This is the information form,
    which stays exact however many steps it takes. ``[features, 1] @ taken`` is taken off all
    targets so far, as when a fit that comes before this one has moved.
    """
    used = len(fit.weights)
    weighted, penalised = _weighted(rows, forgetting), np.r_[np.ones(used), 0.0] * fit.strength
    before = np.vstack([fit.weights, fit.bias])
    # The penalty is on the mean squared error, and so grows with the rows' weight.
    pull = weighted.T @ (targets - fit.outputs(rows))
    pull -= weighted[:, -1].sum() * penalised[:, None] * before
    if taken is not None:
        pull -= gram @ taken
    information = gram + np.diag(gram[-1, -1] * penalised)
    after = before + np.linalg.solve(information, pull)
    return replace(fit, weights=after[:-1], bias=after[-1])


def _weighted(rows: Floats, forgetting: float) -> Floats:
    """Rows of ``[features, 1]``, each weighted by the forgetting that follows it."""
    ages = np.arange(len(rows), dtype=np.float64)[::-1, None]
    return np.column_stack([rows, np.ones(len(rows))]) * forgetting**ages
