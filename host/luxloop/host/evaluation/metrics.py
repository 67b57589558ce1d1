"""Measures of how far predictions are from their targets."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from statistics import fmean, stdev

import numpy as np

from luxloop.host.data.builtin.tasks import SYMBOLS
from luxloop.host.data.inputs import encode_labels
from luxloop.spec.arrays import Floats, Indices, Labels

# Classes are uneven if the largest has over this many times the members of the smallest.
_IMBALANCE_RATIO = 1.5


@dataclass(frozen=True)
class Metric:
    """An error measure, ``of(targets, predictions)``, with a JSON name and a table heading."""

    name: str
    heading: str
    of: Callable[[Labels, Labels], float]
    in_percent: bool = False

    def text(self, figures: Sequence[float]) -> str:
        """Format the mean over seeds, with the standard deviation if there are several."""
        mean, many = fmean(figures), len(figures) > 1
        spread = stdev(figures) if many else 0.0
        if self.in_percent:
            parts = f"{100 * mean:.2f} %", f"{100 * spread:.2f}"
        else:
            parts = f"{mean:#.4g}", f"{spread:#.2g}"
        return parts[0] + f" ± {parts[1]} (sd of {len(figures)} seeds)" * many


def error_rate(true: Labels, given: Labels) -> float:
    return float(np.mean(given != true))


def balanced_error_rate(true: Labels, given: Labels) -> float:
    """Return the mean over the true classes of the error rate within each."""
    numbers = _class_indices(true)
    return float(np.mean(np.bincount(numbers, given != true) / np.bincount(numbers)))


def is_imbalanced(labels: Labels) -> bool:
    """Return whether the classes are imbalanced."""
    counts = np.bincount(_class_indices(labels))
    return bool(counts.max() > _IMBALANCE_RATIO * counts.min())


def confusion(true: Labels, predictions: Sequence[Labels]) -> tuple[Labels, Indices]:
    """Return the classes, and counts by true class (rows) and predicted class (columns)."""
    seen = np.concatenate([true, *predictions])
    classes, numbers = encode_labels(seen, len(seen), for_training=False)
    wanted, *given = numbers.reshape(-1, len(true))
    counts = np.zeros((len(classes), len(classes)), np.intp)
    np.add.at(counts, (wanted, np.array(given)), 1)
    return classes, counts


def nmse(targets: Floats, given: Floats) -> float:
    """Return the mean squared error over the variance, averaged over the targets."""
    size = np.ptp(targets, axis=0)  # so that squares neither overflow nor underflow
    return float(np.mean(((given - targets) / size) ** 2 / (targets / size).var(axis=0)))


def symbol_error_rate(targets: Floats, given: Floats) -> float:
    """Return the error rate after rounding each prediction to the nearest symbol."""
    return error_rate(targets, SYMBOLS[np.digitize(given, (SYMBOLS[:-1] + SYMBOLS[1:]) / 2)])


def recall(targets: Floats, given: Floats) -> Floats:
    """Return the squared correlation of each target with its prediction."""
    targets, given = targets - targets.mean(axis=0), given - given.mean(axis=0)
    power = (targets**2).sum(axis=0) * (given**2).sum(axis=0)
    return np.asarray((targets * given).sum(axis=0) ** 2 / np.where(power > 0, power, np.inf))


def memory_capacity(targets: Floats, given: Floats) -> float:
    """Return the sum of `recall` over the targets, which are the delayed inputs."""
    return float(recall(targets, given).sum())


def _class_indices(labels: Labels) -> Indices:
    return encode_labels(labels, len(labels), for_training=False)[1]


ERROR_RATE = Metric("error_rate", "Error", error_rate, in_percent=True)
NMSE = Metric("nmse", "NMSE", nmse)
SYMBOL_ERROR_RATE = Metric("ser", "Symbol error rate", symbol_error_rate)
METRICS = {each.name: each for each in (ERROR_RATE, NMSE, SYMBOL_ERROR_RATE)}
