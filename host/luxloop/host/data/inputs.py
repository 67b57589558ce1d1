"""Validation and encoding of the ``x`` and ``y`` that users pass."""

import hashlib
from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from contextlib import suppress
from typing import Any
from unicodedata import normalize

import numpy as np

from luxloop.spec.arrays import Floats, Indices, Labels
from luxloop.spec.errors import InputError, SequenceError

# One example per class is allowed, but this many unique labels must be identifiers.
_MAX_SINGLE_EXAMPLES = 100


def check_sequences(x: Iterable[object], *, channels: int | None = None) -> list[Floats]:
    """Validate ``x``, and return finite ``(frames, channels)`` arrays with equal channels."""
    sequences = [_check_sequence(index, item) for index, item in enumerate(x)]
    if not sequences:
        raise InputError("there are no sequences")
    whose = "the first sequence has" if channels is None else "the model was trained on"
    channels = channels or sequences[0].shape[1]
    for index, frames in enumerate(sequences):
        if frames.shape[1] != channels:
            raise SequenceError(index, f"has {frames.shape[1]} channels, but {whose} {channels}")
    return sequences


def _check_sequence(index: int, item: object) -> Floats:
    try:
        frames: Floats = np.asanyarray(item)
        if frames.dtype.kind in "biuO":
            frames = frames.astype(np.float64)
    except (TypeError, ValueError):
        raise SequenceError(index, "is not a rectangular array of numbers") from None
    if frames.dtype.kind != "f":
        raise SequenceError(index, f"holds {frames.dtype.name} values, not real numbers")
    if frames.size == 0:
        raise SequenceError(index, "is empty")
    if frames.ndim != 2:
        raise SequenceError(index, f"has shape {frames.shape}, not (frames, channels)")
    if isinstance(frames, np.ma.MaskedArray):
        frames = frames.filled(np.nan)
    if not np.isfinite(frames).all():
        frame, channel = np.argwhere(~np.isfinite(frames))[0]
        what = "NaN" if np.isnan(frames[frame, channel]) else "infinity"
        raise SequenceError(index, f"has {what} at frame {frame}, channel {channel}")
    return frames


def label_array(y: object) -> Labels:
    """Return labels of any hashable type as a 1-D array, without converting their types.

    If each sequence has a list or an array of labels, one a frame, those are the items. A text
    that comes in two Unicode forms is one label, in the composed form.
    """
    labels = _as_array(y)
    if labels.dtype.kind not in "UO" or is_by_frame(labels):
        return labels
    texts = {each for each in labels.tolist() if isinstance(each, str)}
    forms = Counter(normalize("NFC", text) for text in texts)
    for text in texts:
        if forms[composed := normalize("NFC", text)] > 1 and text != composed:
            labels = np.where([each == text for each in labels.tolist()], composed, labels)
    return labels


def _as_array(y: Any) -> Labels:
    """Convert ``y`` to a 1-D array, of objects if the labels' types are mixed."""
    if isinstance(y, str | bytes) or not (isinstance(y, Iterable) or hasattr(y, "__array__")):
        raise InputError(
            f"y should be a 1d array or a list, with a label for each sequence, not {y!r}"
        )
    if hasattr(y, "__array__"):
        y = np.asarray(y)
        y = y[:, 0] if y.shape[1:] == (1,) else y
        if y.ndim == 1 and y.dtype != object:
            return y  # type: ignore[no-any-return]
    labels = [label.item() if isinstance(label, np.generic) else label for label in y]
    if labels and all(isinstance(each, list | np.ndarray) for each in labels):
        return np.fromiter(map(label_array, labels), object, len(labels))
    for index, label in enumerate(labels):
        if not isinstance(label, Hashable):
            raise SequenceError(index, f"needs one label, not a {type(label).__name__}")
    if {type(label) for label in labels} in ({bool}, {int}, {float}, {str}):
        return np.array(labels)
    return np.fromiter(labels, object, len(labels))


def is_by_frame(labels: Labels) -> bool:
    """Return whether each item is an array with a label for each frame."""
    return labels.dtype == object and len(labels) > 0 and isinstance(labels[0], np.ndarray)


def decisions(labels: Labels) -> Labels:
    """Return the labels flattened: one per sequence, or one per frame if labelled by frame."""
    return np.concatenate(list(labels)) if is_by_frame(labels) else labels


def check_labels(y: object, sequences: Sequence[Floats]) -> Labels:
    """Validate ``y`` against ``sequences``, and return it as `label_array` does."""
    labels = label_array(y)
    if len(labels) != len(sequences):
        raise InputError(f"there are {len(labels)} labels for {len(sequences)} sequences")
    for index, (each, frames) in enumerate(zip(labels, sequences, strict=True)):
        if is_by_frame(labels) and (len(each) != len(frames) or is_by_frame(each)):
            raise SequenceError(
                index, f"needs one label, or one for each of its {len(frames)} frames"
            )
    return labels


def encode_labels(y: object, count: int, *, for_training: bool = True) -> tuple[Labels, Indices]:
    """Return the classes, sorted if possible, and the class index of each of ``count`` labels.

    For labels by frame, each item is an array of class numbers.
    """
    labels = label_array(y)
    if len(labels) != count:
        raise InputError(f"there are {len(labels)} labels for {count} sequences")
    if is_by_frame(labels):
        flat = decisions(labels)
        found, flat_numbers = encode_labels(flat, len(flat), for_training=for_training)
        parts = np.split(flat_numbers, np.cumsum([len(each) for each in labels])[:-1])
        return found, np.fromiter(parts, object, count)
    values = labels.tolist()
    for index, label in enumerate(values):
        if _is_missing(label):
            raise SequenceError(
                index, f"has {str(label).replace('nan', 'NaN')} for a label, which names no class"
            )
    first_index = {label: index for index, label in reversed(list(enumerate(values)))}
    classes = sorted(first_index, key=first_index.__getitem__)
    with suppress(TypeError):
        classes = sorted(classes)
    if for_training and len(classes) < 2:
        raise InputError(
            f"every sequence is labelled {classes[0]!r}: training needs more than one class"
        )
    if for_training and len(classes) == count > _MAX_SINGLE_EXAMPLES:
        raise InputError(
            f"all {count} labels differ: they must name classes, not sequences or continuous values"
        )
    numbers = {label: number for number, label in enumerate(classes)}
    encoded = np.array([numbers[label] for label in values], np.intp)
    return labels[[first_index[label] for label in classes]], encoded


def _is_missing(label: object) -> bool:
    """Return whether a label is None or unequal to itself: NaN, or pandas' NA and NaT."""
    return label is None or (label == label) is not True


def fingerprint(arrays: Sequence[Floats | Indices]) -> str:
    """Return the SHA-256 of the shapes and values of ``arrays``, in order."""
    digest = hashlib.sha256()
    for array in arrays:
        digest.update(repr(array.shape).encode())
        digest.update(np.ascontiguousarray(array, np.float64).data)
    return digest.hexdigest()


def content_key(frames: Floats) -> bytes:
    """Return an 8-byte hash for finding duplicates. Adding zero makes -0.0 equal to 0.0."""
    return bytes.fromhex(fingerprint([np.asarray(frames) + 0.0])[:16])
