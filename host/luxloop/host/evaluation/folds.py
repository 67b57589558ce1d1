"""Divides labelled sequences, so that no frames are on both sides of a split."""

import warnings

import numpy as np

from luxloop.host.data.dataset import Dataset
from luxloop.host.data.inputs import check_sequences, encode_labels, is_by_frame, label_array
from luxloop.host.learning.inputs.overlaps import Overlaps, overlaps_any
from luxloop.host.learning.linear.targets import FOLDS, UNUSED, strata, stratified_folds
from luxloop.spec.arrays import Indices
from luxloop.spec.checks import whole_number
from luxloop.spec.errors import DataWarning, InputError

BY_SPEAKER = "speaker"
_GROUPED_NOTE = ", counting those that share frames as one,"


def assign_folds(data: Dataset, folds: int | str | None) -> tuple[str, Indices]:
    """Return a description, and each sequence's fold; `UNUSED` for one that overlaps two folds.

    ``folds`` is a number of folds, which classes are spread evenly over; ``"speaker"`` to leave one
    speaker out at a time; or None for the data's own folds if it has any, and otherwise five.
    """
    numbers = encode_labels(data.y, len(data))[1]
    first = _overlaps(data).groups(numbers)
    is_used = first != UNUSED
    distinct = len(np.unique(first[is_used]))
    is_grouped = distinct < len(data)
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
        default = max(min(FOLDS, distinct), 2)
        count = whole_number("folds", default if folds is None else folds, least=2)
        if count > distinct:
            note = _GROUPED_NOTE * is_grouped
            raise InputError(f"{distinct} different sequences{note} cannot fill {count} folds")
        assigned = stratified_folds(numbers, first, count)
        protocol = f"{assigned.max() + 1} folds"
    chosen, assigned = assigned[first[is_used]], np.full(len(data), UNUSED)
    assigned[is_used] = np.unique(chosen, return_inverse=True)[1]
    if joined := is_used.sum() - distinct:
        message = f"{joined} sequences duplicate or overlap others, and share their fold."
        warnings.warn(message, DataWarning, stacklevel=1)
    if not is_used.all():
        message = (
            f"One take holds most of a class, so it is cut in time. The {(~is_used).sum()} "
            "sequences that lie across a cut are left out."
        )
        warnings.warn(message, DataWarning, stacklevel=1)
    if not is_by_frame(numbers):
        how = protocol + "; sequences that share frames are in one fold" * is_grouped
        _check_classes(numbers[is_used], assigned[is_used], how)
    return protocol, assigned


def _overlaps(data: Dataset) -> Overlaps:
    return Overlaps.of(check_sequences(data.x), by_frame=is_by_frame(label_array(data.y)))


def _check_classes(numbers: Indices, assigned: Indices, protocol: str) -> None:
    """Raise `InputError` if the folds leave no classes that could be learned."""
    for fold in np.unique(assigned):
        if len(np.unique(numbers[assigned != fold])) < 2:
            raise InputError(f"one fold leaves only a single class to train on ({protocol})")
    if all(len(np.unique(assigned[numbers == number])) == 1 for number in np.unique(numbers)):
        raise InputError(
            f"no class is in more than one fold, so none could be learned ({protocol})"
        )


def drop_duplicates(data: Dataset, of: Dataset, what: str, whose: str) -> Dataset:
    """Drop the sequences of ``data`` that share frames with ``of``.

    Messages call the two sets ``what`` and ``whose``.
    """
    is_duplicate = overlaps_any(check_sequences(data.x), _overlaps(of).keys)
    if is_duplicate.all():
        raise InputError(
            f"every {what} sequence is also in the {whose} data, whole or in part, so none is left"
        )
    if is_duplicate.any():
        message = (
            f"{is_duplicate.sum()} {what} sequences are also in the {whose} data, whole or in "
            "part, and are left out."
        )
        warnings.warn(message, DataWarning, stacklevel=1)
    return data.without(np.flatnonzero(is_duplicate))


def stratified_split(count: int, data: Dataset) -> tuple[Indices, Indices]:
    """Return the indices of one in ``count`` of each class, rounded down, and of the rest.

    The two share no frames. The split is the same for every seed.
    """
    classes = strata(encode_labels(data.y, len(data))[1])
    first = _overlaps(data).groups(classes)
    shuffled = np.random.RandomState(0).permutation(len(data))
    shuffled = shuffled[first[shuffled] == shuffled]
    members = (shuffled[classes[shuffled] == number] for number in np.unique(classes))
    is_chosen = np.isin(first, np.concatenate([each[: len(each) // count] for each in members]))
    return np.flatnonzero(is_chosen), np.flatnonzero(~is_chosen & (first != UNUSED))
