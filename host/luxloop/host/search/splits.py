"""Which sequences a search may see. It never sees one that is tested on."""

from dataclasses import dataclass

import numpy as np

from luxloop.host.data.dataset import Dataset
from luxloop.host.data.inputs import decisions, encode_labels, label_array
from luxloop.host.learning.evaluation import BY_SPEAKER
from luxloop.host.learning.readout import strata
from luxloop.spec.arrays import Indices
from luxloop.spec.errors import InputError

_RESERVED = 4  # one in this many is for the search, if the data has no split
_HELD_OUT = 5  # one in this many of those is for stopping


@dataclass(frozen=True)
class Splits:
    """Errors come from ``train`` and ``test``; the saved model is trained on ``everything``."""

    tuning: Dataset
    train: Dataset
    test: Dataset | None
    everything: Dataset
    description: str


def split_for_search(
    train: Dataset, test: Dataset | None, tuning: Dataset | None, folds: int | str | None
) -> Splits:
    if tuning is not None:
        return Splits(tuning, train, test, train, f"{len(tuning)} sequences set apart for it")
    if test is not None:
        return Splits(train, train, test, train, f"the {len(train)} training sequences")
    if folds == BY_SPEAKER:
        speakers = np.unique(train.speakers) if train.speakers is not None else ()
        if train.speakers is None or len(speakers) < 3:
            raise InputError("a search and then leaving one speaker out needs three speakers")
        chosen = speakers[: max(len(speakers) // _RESERVED, 1)]
        reserved = np.flatnonzero(np.isin(train.speakers, chosen))
        whose = f"those of {', '.join(map(str, chosen))}"
    else:
        reserved = _one_in(_RESERVED, encode_labels(train.y, len(train))[1])
        whose = "a quarter of each class"
    labels = decisions(label_array(train.take(reserved).y)).tolist()
    if len(reserved) < 2 or not 2 <= len(set(labels)) < len(labels):
        raise InputError(
            f"the data has no split, and the share that a search may see ({whose}) is too small: "
            f"it needs {2 * _RESERVED} sequences a class, or a test set"
        )
    description = f"{len(reserved)} sequences that are never tested on ({whose})"
    return Splits(train.take(reserved), train.without(reserved), None, train, description)


def held_out_last(targets: Indices) -> tuple[Indices, int]:
    """An order with a fifth of each class at its end, and how many come before those."""
    held = _one_in(_HELD_OUT, targets)
    if not len(held):
        raise InputError(
            f"the search may see only {len(targets)} sequences; to hold some out and know when "
            f"to stop, it needs {_HELD_OUT} of a class, or {_HELD_OUT * _RESERVED} with no test set"
        )
    rest = np.setdiff1d(np.arange(len(targets)), held)
    return np.concatenate([rest, held]), len(rest)


def _one_in(count: int, targets: Indices) -> Indices:
    """From each class, rounded down. The draw is always the same, whatever the model's seed."""
    targets = strata(targets)
    shuffled = np.random.RandomState(0).permutation(len(targets))
    members = (shuffled[targets[shuffled] == number] for number in np.unique(targets))
    return np.sort(np.concatenate([places[: len(places) // count] for places in members]))
