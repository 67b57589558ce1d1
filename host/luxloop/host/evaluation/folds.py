"""Divides labelled sequences, so that no frames are on both sides of a split."""

import warnings
from dataclasses import replace

import numpy as np

from luxloop.host.data.dataset import Dataset
from luxloop.host.data.inputs import check_sequences, encode_labels, is_by_frame, label_array
from luxloop.host.learning.inputs.overlaps import Overlaps, overlaps_any
from luxloop.host.learning.linear.targets import FOLDS, UNUSED, strata, stratified_folds
from luxloop.spec.arrays import Indices
from luxloop.spec.checks import whole_number
from luxloop.spec.errors import DataWarning, InputError

BY_SPEAKER = "speaker"
_UNSHARED = ", counting those that share frames as one,"


def assign_folds(data: Dataset, folds: int | str | None) -> tuple[str, Indices]:
    """A description, and the fold of each sequence; `UNUSED` for one that overlaps two folds.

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
        count = whole_number(
            "folds", max(min(FOLDS, distinct), 2) if folds is None else folds, least=2
        )
        if count > distinct:
            raise InputError(
                f"{distinct} different sequences{_UNSHARED * is_grouped} cannot fill {count} folds"
            )
        assigned = stratified_folds(numbers, first, count)
        protocol = f"{assigned.max() + 1} folds"
    chosen, assigned = assigned[first[is_used]], np.full(len(data), UNUSED)
    assigned[is_used] = np.unique(chosen, return_inverse=True)[1]
    if joined := is_used.sum() - distinct:
        message = f"{joined} sequences are copies of others, or overlap them, and share their fold."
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
    for fold in np.unique(assigned):
        if len(np.unique(numbers[assigned != fold])) < 2:
            raise InputError(f"one fold leaves only a single class to train on ({protocol})")
    if all(len(np.unique(assigned[numbers == number])) == 1 for number in np.unique(numbers)):
        raise InputError(
            f"no class is in more than one fold, so none could be learned ({protocol})"
        )


def by_speaker(data: Dataset, most_folds: int) -> Dataset:
    """``data`` with folds of its own, no two of which share a speaker."""
    return replace(
        data, folds=np.unique(np.asarray(data.speakers), return_inverse=True)[1] % most_folds
    )


def without_copies(data: Dataset, of: Dataset, what: str, whose: str) -> Dataset:
    """The sequences of ``data`` that share no frames with ``of``, named ``what`` and ``whose``."""
    is_copy = overlaps_any(check_sequences(data.x), _overlaps(of).keys)
    if is_copy.all():
        raise InputError(
            f"every {what} sequence is also in the {whose} data, whole or in part, so none is left"
        )
    if is_copy.any():
        message = (
            f"{is_copy.sum()} {what} sequences are also in the {whose} data, whole or in part, "
            "and are left out."
        )
        warnings.warn(message, DataWarning, stacklevel=1)
    return data.without(np.flatnonzero(is_copy))


def one_in(count: int, data: Dataset) -> tuple[Indices, Indices]:
    """A share of each class, rounded down, and the rest. The two share no frames.

    No seed changes the draw.
    """
    classes = strata(encode_labels(data.y, len(data))[1])
    first = _overlaps(data).groups(classes)
    shuffled = np.random.RandomState(0).permutation(len(data))
    shuffled = shuffled[first[shuffled] == shuffled]
    members = (shuffled[classes[shuffled] == number] for number in np.unique(classes))
    is_chosen = np.isin(first, np.concatenate([each[: len(each) // count] for each in members]))
    return np.flatnonzero(is_chosen), np.flatnonzero(~is_chosen & (first != UNUSED))
