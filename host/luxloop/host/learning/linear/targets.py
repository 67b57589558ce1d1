"""What a readout is fitted to: the wanted outputs, and the folds that choose its ridge strength."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Protocol

import numpy as np

from luxloop.host.learning.linear.ridge import FoldedRidge, RidgeFit
from luxloop.spec.arrays import Flags, Floats, Indices

FOLDS = 5
UNUSED = -1  # in place of the fold of a step or a sequence that is not trained on
_BLOCK_STEPS = 4096


class Rows(Protocol):
    """A sequence's features: an array, or something that makes a slice of one when asked."""

    def __getitem__(self, steps: slice, /) -> Floats: ...


@dataclass(frozen=True, eq=False)
class Targets:
    """The targets of a list of sequences.

    Attributes
    ----------
    rows : for each sequence, one row of outputs or one for each frame.
    folds : for each sequence, its fold; or an array with the fold of each frame, or `UNUSED`.
    strengths : the ridge strengths to choose among.
    """

    rows: Sequence[Floats]
    folds: Sequence[Any]
    strengths: Floats

    def __getitem__(self, sequences: slice) -> "Targets":
        return Targets(self.rows[sequences], self.folds[sequences], self.strengths)

    def repeated(self, count: int) -> "Targets":
        """With each sequence's targets and fold ``count`` times in a row."""
        rows, folds = ([x for x in each for _ in range(count)] for each in (self.rows, self.folds))
        return Targets(rows, folds, self.strengths)

    def gather(self, features: Iterable[Rows], into: FoldedRidge | None = None) -> FoldedRidge:
        """The regression of each sequence's features, as they stream past."""
        regression = into or FoldedRidge(outputs=self.rows[0].shape[-1])
        for given, wanted, folds in zip(features, self.rows, self.folds, strict=True):
            if not np.ndim(folds):
                if folds != UNUSED:
                    regression.add(int(folds), given[:], wanted)
                continue
            edges = np.union1d(np.flatnonzero(np.diff(folds)) + 1, [len(folds)])
            for start, end in pairwise(np.union1d(edges, range(0, len(folds), _BLOCK_STEPS))):
                if folds[start] != UNUSED:
                    regression.add(int(folds[start]), given[start:end], wanted[start:end])
        return regression

    def loss(self, fit: RidgeFit, features: Iterable[Rows]) -> float:
        """The mean squared error of a fit to other data, as `RidgeFit.loss` measures it."""
        errors = [
            (fit.outputs(given[:]) - wanted)[folds != UNUSED if np.ndim(folds) else ...]
            for given, wanted, folds in zip(features, self.rows, self.folds, strict=True)
        ]
        return float(np.mean(np.concatenate(errors) ** 2))


def one_against_rest(classes: Indices, count: int) -> list[Floats]:
    """For each sequence a row, or one a frame: +1 in its class's column and -1 in the others."""
    table = 2 * np.eye(count) - 1
    return [table[number] for number in classes]


def strata(classes: Indices) -> Indices:
    """What a split should spread evenly: the classes, if whole sequences have them."""
    return np.zeros(len(classes), np.intp) if classes.dtype == object else classes


def stratified_folds(classes: Indices, groups: Indices, count: int) -> Indices:
    """A fold for each sequence. Classes are spread evenly, and `Overlaps.groups` stay whole."""
    distinct, sizes = np.unique_counts(groups[groups != UNUSED])
    folds, kinds = np.empty(len(classes), np.intp), strata(classes)[distinct]
    is_coarse = sizes.mean() > 2 and len(np.unique(kinds)) < len(kinds)
    order = np.lexsort((-sizes * is_coarse, kinds))
    turns = np.arange(len(order))
    if is_coarse:
        # A fold with more takes of one class would be tested on the class that training lacks.
        turns -= np.searchsorted(kinds[order], kinds[order])
    folds[distinct[order]] = turns % count
    return np.where(groups == UNUSED, UNUSED, folds[groups])


def folds_in_time(used: Sequence[Flags], count: int) -> list[Indices]:
    """For each series, the fold of each step that is ``used``.

    Folds are unbroken stretches, since a step's neighbours are so like it that they give it away.
    """
    flags = np.concatenate(used)
    total, folds = int(flags.sum()), np.full(len(flags), UNUSED)
    folds[flags] = np.repeat(range(count), np.diff(total * np.arange(count + 1) // count))
    return np.split(folds, np.cumsum([len(each) for each in used])[:-1])
