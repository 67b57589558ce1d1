"""The three linear readouts: ridge regression onto +1 for the true class and -1 for the rest."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from luxloop.host.learning.defaults import READOUTS
from luxloop.host.learning.ridge import STRENGTHS, FoldedRidge, RidgeFit
from luxloop.spec.arrays import Floats, Indices
from luxloop.spec.errors import InputError

FOLDS = 5
POOLS = 3
# Small enough that it only ever settles a tied vote.
_TIE_BREAK = 1e-6


@dataclass(frozen=True, eq=False)
class Readout:
    """A trained readout.

    ``pooled`` maps the mean state of each third of an utterance to class scores. ``mean`` and
    ``vote`` map each frame; a class then scores its mean output, or the share of frames it wins.
    """

    kind: str
    fit: RidgeFit

    def scores(self, states: Floats) -> Floats:
        outputs = features(self.kind, states) @ self.fit.weights + self.fit.bias
        mean: Floats = outputs.mean(axis=0)
        if self.kind != "vote":
            return mean
        wins = np.bincount(outputs.argmax(axis=1), minlength=len(mean))
        return wins / len(outputs) + _TIE_BREAK * np.tanh(mean)

    def loss(self, states: Sequence[Floats], targets: Indices) -> float:
        """The mean squared error on other utterances, as `RidgeFit.loss` measures it."""
        wanted = signs(targets, len(self.fit.bias))
        errors = [
            features(self.kind, frames) @ self.fit.weights + self.fit.bias - row
            for frames, row in zip(states, wanted, strict=True)
        ]
        return float(np.mean(np.concatenate(errors) ** 2))


def check_kind(kind: object) -> str:
    if not isinstance(kind, str) or kind not in READOUTS:
        raise InputError(f"there is no readout {kind!r}: choose {', '.join(READOUTS)}")
    return kind


def train_readout(
    kind: str, states: Iterable[Floats], targets: Indices, *, ridge: float | None = None
) -> Readout:
    """Fit a readout to utterances as they stream past. ``targets`` are class numbers from 0.

    Unless ``ridge`` is given, it is cross-validated, with whole utterances held out.
    """
    wanted = signs(targets)
    regression = FoldedRidge(folds=FOLDS, outputs=wanted.shape[1])
    for frames, row, fold in zip(states, wanted, deal(targets, FOLDS), strict=True):
        regression.add(fold, features(kind, frames), row)
    return Readout(kind, regression.solve(STRENGTHS if ridge is None else np.array([ridge])))


def signs(targets: Indices, classes: int | None = None) -> Floats:
    """A row for each class number: +1 in its column, and -1 in the others."""
    return np.where(targets[:, None] == np.arange(classes or targets.max() + 1), 1.0, -1.0)


def features(kind: str, states: Floats) -> Floats:
    """The rows that one utterance gives the regression."""
    return (pooling(len(states)) @ states).reshape(1, -1) if kind == "pooled" else states


@lru_cache(maxsize=1024)
def pooling(frames: int) -> Floats:
    """Weights that average each third. A frame on a boundary counts in both, pro rata."""
    edges = np.linspace(0, frames, POOLS + 1)[:, None]
    return np.diff(np.clip(edges - np.arange(frames), 0, 1), axis=0) * POOLS / frames


def deal(targets: Indices, folds: int) -> Indices:
    """A fold for each utterance, dealt in turn so that every class is spread evenly."""
    dealt = np.empty(len(targets), np.intp)
    dealt[np.argsort(targets, kind="stable")] = np.arange(len(targets)) % folds
    return dealt
