"""The linear readouts: ridge regression onto +1 for the true class and -1 for the rest."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from luxloop.driver.driver import Driver
from luxloop.driver.scores import LinearReadout
from luxloop.host.defaults import READOUTS
from luxloop.host.learning.ridge import STRENGTHS, FoldedRidge, RidgeFit
from luxloop.spec.arrays import Floats, Indices
from luxloop.spec.errors import InputError
from luxloop.spec.formats import POOLS
from luxloop.spec.registers import ReadoutKind

STEP = "step"  # the readout of data with a label for every frame
FOLDS = 5
# Small enough that it only ever settles a tied vote.
_TIE_BREAK = 1e-6


@dataclass(frozen=True, eq=False)
class Readout:
    """A trained readout.

    ``pooled`` maps the mean state of each third of a sequence to class scores. The others map
    each frame. With ``mean`` and ``diffusion`` a class then scores its mean output, with ``vote``
    the share of frames that it wins, and with `STEP` each frame has scores of its own.
    """

    kind: str
    fit: RidgeFit

    def scores(self, states: Floats) -> Floats:
        return self.decide(features(self.kind, states) @ self.fit.weights)

    def decide(self, products: Floats) -> Floats:
        """The scores, from the product of a sequence's rows and the weights."""
        outputs = products + self.fit.bias
        if self.kind == STEP:
            return outputs
        mean: Floats = outputs[0] if len(outputs) == 1 else outputs.mean(axis=0)
        if self.kind != "vote":
            return mean
        wins = np.bincount(outputs.argmax(axis=1), minlength=len(mean))
        return self.combine(mean, wins / len(outputs))

    def combine(self, mean: Floats, votes: Floats) -> Floats:
        """The scores, from each class's mean output and the share of frames that it won."""
        return votes + _TIE_BREAK * np.tanh(mean) if self.kind == "vote" else mean

    def for_fpga(self, board: object) -> LinearReadout | None:
        """This readout for ``board``'s gateware; None if there is none, or it cannot hold it."""
        kind = ReadoutKind.__members__.get(self.kind.upper())
        if kind is None or not isinstance(board, Driver):
            return None
        fits = len(self.fit.bias) <= board.link.build.max_classes
        return LinearReadout(kind, self.fit.weights, self.fit.bias) if fits else None

    def loss(self, states: Sequence[Floats], targets: Indices) -> float:
        """The mean squared error on other sequences, as `RidgeFit.loss` measures it."""
        wanted = signs(targets, len(self.fit.bias))
        errors = [
            features(self.kind, frames) @ self.fit.weights + self.fit.bias - rows
            for frames, rows in zip(states, wanted, strict=True)
        ]
        return float(np.mean(np.concatenate(errors) ** 2))


def check_kind(kind: object, targets: Indices | None = None) -> str:
    """The readout to train: that asked for, unless ``targets`` label every frame."""
    if not isinstance(kind, str) or kind not in READOUTS:
        raise InputError(f"there is no readout {kind!r}: choose {', '.join(READOUTS)}")
    if targets is None:
        return kind
    if kind == (STEP if targets.dtype != object else "diffusion"):
        labelled = "frame" if kind == STEP else "sequence"
        raise InputError(f"the {kind} readout needs a label for each {labelled}")
    return STEP if targets.dtype == object else kind


def gather(
    kind: str, states: Iterable[Floats], targets: Indices, folds: int = FOLDS
) -> FoldedRidge:
    """The regression of sequences as they stream past, each whole in one fold.

    ``targets`` are class numbers from 0: one for each sequence, or an array for each.
    """
    wanted = signs(targets)
    regression = FoldedRidge(folds=folds, outputs=wanted[0].shape[-1])
    for frames, rows, fold in zip(states, wanted, stratified_folds(targets, folds), strict=True):
        regression.add(fold, features(kind, frames), rows)
    return regression


def strengths_to_try(ridge: float | None) -> Floats:
    return STRENGTHS if ridge is None else np.array([ridge])


def signs(targets: Indices, classes: int | None = None) -> list[Floats]:
    """For each sequence, a row, or one a frame: +1 in its class's column and -1 in the others."""
    highest = max(map(np.max, targets)) if targets.dtype == object else targets.max()
    table = 2 * np.eye(classes or highest + 1) - 1
    return [table[target] for target in targets]


def strata(targets: Indices) -> Indices:
    """What a split should spread evenly: the classes, if whole sequences have them."""
    return np.zeros(len(targets), np.intp) if targets.dtype == object else targets


def features(kind: str, states: Floats) -> Floats:
    """The rows that one sequence gives the regression."""
    return (pooling(len(states)) @ states).reshape(1, -1) if kind == "pooled" else states


@lru_cache(maxsize=1024)
def pooling(frames: int) -> Floats:
    """Weights that average each third. A frame on a boundary counts in both, pro rata."""
    edges = np.linspace(0, frames, POOLS + 1)[:, None]
    return np.diff(np.clip(edges - np.arange(frames), 0, 1), axis=0) * POOLS / frames


def stratified_folds(targets: Indices, folds: int) -> Indices:
    """A fold for each sequence, dealt in turn so that every class is spread evenly."""
    dealt = np.empty(len(targets), np.intp)
    dealt[np.argsort(strata(targets), kind="stable")] = np.arange(len(targets)) % folds
    return dealt
