"""Divides labelled sequences, so that no copy is parted from its original."""

import warnings
from dataclasses import replace

import numpy as np

from luxloop.host.data.dataset import Dataset
from luxloop.host.data.inputs import check_sequences, encode_labels, is_by_frame
from luxloop.host.learning.copies import originals, sequence_keys
from luxloop.host.learning.targets import FOLDS, strata, stratified_folds
from luxloop.spec.arrays import Indices
from luxloop.spec.checks import whole_number
from luxloop.spec.errors import DataWarning, InputError

BY_SPEAKER = "speaker"


def assign_folds(data: Dataset, folds: int | str | None) -> tuple[str, Indices]:
    """A description, and the fold of each sequence.

    ``folds`` is a number of folds, which classes are spread evenly over; ``"speaker"`` to leave one
    speaker out at a time; or None for the data's own folds if it has any, and otherwise five.
    """
    classes, numbers = encode_labels(data.y, len(data))
    first = originals(check_sequences(data.x))
    distinct = len(np.unique(first))
    if folds == BY_SPEAKER:
        if data.speakers is None or len(np.unique(data.speakers)) < 2:
            raise InputError(
                "leaving one speaker out needs data that names two speakers or more, "
                "such as a manifest or a CSV file with a speaker column"
            )
        speakers, assigned = np.unique(data.speakers, return_inverse=True)
        protocol = f"leave one speaker out, of {len(speakers)}"
    elif data.folds is not None and folds in (None, len(np.unique(data.folds))):
        protocol, assigned = f"{len(np.unique(data.folds))} folds, the data's own", data.folds
    else:
        count = whole_number(
            "folds", max(min(FOLDS, distinct), 2) if folds is None else folds, least=2
        )
        if count > distinct:
            raise InputError(f"{distinct} different sequences cannot fill {count} folds")
        protocol, assigned = f"{count} folds", stratified_folds(numbers, first, count)
    assigned = assigned[first]
    if distinct < len(data):
        message = f"{len(data) - distinct} sequences are copies, and share their original's fold."
        warnings.warn(message, DataWarning, stacklevel=1)
    if is_by_frame(numbers):
        return protocol, assigned
    for fold in np.unique(assigned):
        if len(np.unique(numbers[assigned != fold])) < 2:
            raise InputError(f"one fold leaves only a single class to train on ({protocol})")
    if all(len(np.unique(assigned[numbers == number])) == 1 for number in range(len(classes))):
        raise InputError(
            f"no class is in more than one fold, so none could be learned ({protocol})"
        )
    return protocol, assigned


def by_speaker(data: Dataset, most_folds: int) -> Dataset:
    """``data`` with folds of its own, no two of which share a speaker."""
    return replace(
        data, folds=np.unique(np.asarray(data.speakers), return_inverse=True)[1] % most_folds
    )


def without_copies(data: Dataset, of: Dataset, what: str, whose: str) -> Dataset:
    """The sequences of ``data`` that are not in ``of``. ``what`` and ``whose`` name the two."""
    keys, others = (sequence_keys(check_sequences(part.x)) for part in (data, of))
    is_copy = np.isin(keys, others)
    if is_copy.all():
        raise InputError(f"every {what} sequence is also in the {whose} data, so none is left")
    if is_copy.any():
        message = (
            f"{is_copy.sum()} {what} sequences are also in the {whose} data, and are left out."
        )
        warnings.warn(message, DataWarning, stacklevel=1)
    return data.without(np.flatnonzero(is_copy))


def one_in(count: int, data: Dataset) -> Indices:
    """A share of each class, rounded down, with its copies. No seed changes the draw."""
    classes, first = strata(encode_labels(data.y, len(data))[1]), originals(check_sequences(data.x))
    shuffled = np.random.RandomState(0).permutation(len(data))
    shuffled = shuffled[first[shuffled] == shuffled]
    members = (shuffled[classes[shuffled] == number] for number in np.unique(classes))
    chosen = np.concatenate([places[: len(places) // count] for places in members])
    return np.flatnonzero(np.isin(first, chosen))
