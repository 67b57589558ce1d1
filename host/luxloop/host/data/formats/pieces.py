"""The readers' results, and their validation and assembly into training and test parts."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import numpy as np

from luxloop.host.data.dataset import Dataset, concatenate
from luxloop.host.data.labels import require_consistent_spelling
from luxloop.spec.errors import InputError
from luxloop.tables.sentinels import find_sentinel

Part = Literal["train", "test"]
PART_WORDS: dict[str, Part] = {
    "train": "train",
    "training": "train",
    "test": "test",
    "testing": "test",
}


@dataclass(frozen=True)
class DataPart:
    """One file's sequences for one part of the split. ``part`` is None if the file has no split."""

    path: Path
    data: Dataset
    part: Part | None = None


def parse_part(word: str, place: str) -> Part:
    """Parse one value of a ``split`` column or array."""
    if word.casefold() not in PART_WORDS:
        raise InputError(f"{place}: split is {word!r}; write 'train' or 'test'")
    return PART_WORDS[word.casefold()]


def divide_by_part(path: Path, data: Dataset, parts: Sequence[Part | None]) -> list[DataPart]:
    """Group the sequences by ``parts``, which has one value for each."""
    return [
        DataPart(path, data.take(np.flatnonzero([each == part for each in parts])), part)
        for part in dict.fromkeys(parts)
    ]


def assemble(pieces: Sequence[DataPart], notes: Sequence[str]) -> tuple[Dataset, Dataset | None]:
    """Check the pieces, alone and against each other, and join them by part.

    The first part carries all the notes, so that each is shown once.
    """
    _check_values(pieces)
    _check_channels(pieces)
    _check_sentinels(pieces)
    _check_labels(pieces)
    notes = [*notes, *(note for piece in pieces for note in piece.data.notes)]
    train = [piece.data for piece in pieces if piece.part != "test"]
    test = [piece.data for piece in pieces if piece.part == "test"]
    if train and test:
        return _join(train, notes), _join(test, ())
    return _join(train or test, notes), None


def _place(piece: DataPart, index: int) -> str:
    """Describe a sequence's origin, for messages."""
    name = piece.data.names[index]
    return name if name.startswith(str(piece.path)) else f"{piece.path}, sequence {name!r}"


def _check_values(pieces: Sequence[DataPart]) -> None:
    """Reject empty sequences, and values that are not finite."""
    for piece in pieces:
        for index, sequence in enumerate(piece.data.x):
            if sequence.size == 0:
                raise InputError(f"{_place(piece, index)}: empty; remove it")
            finite = np.isfinite(sequence)
            if not finite.all():
                frame, channel = np.argwhere(~finite)[0]
                raise InputError(
                    f"{_place(piece, index)}: frame {frame + 1}, channel {channel + 1} is "
                    f"{sequence[frame, channel]}; every value must be a finite number"
                )


def _check_channels(pieces: Sequence[DataPart]) -> None:
    """Reject sequences whose channels differ from the others' in name or number."""
    shapes = [sequence.shape for piece in pieces for sequence in piece.data.x]
    expected = Counter(channels for _, channels in shapes).most_common(1)[0][0]
    first = pieces[0]
    for piece in pieces:
        piece.data.check_channels(first.data.channels, source=piece.path, of=first.path)
        for index, sequence in enumerate(piece.data.x):
            if sequence.shape[1] != expected:
                swapped = len({frames for frames, _ in shapes}) == 1 or len(sequence) == expected
                raise InputError(
                    f"{_place(piece, index)}: {sequence.shape[1]} channels, where other sequences "
                    f"have {expected}" + ("; are frames and channels swapped?" if swapped else "")
                )


def _check_sentinels(pieces: Sequence[DataPart]) -> None:
    """Reject placeholders for missing values, such as a logger writes."""
    for piece in pieces:
        if found := find_sentinel(np.concatenate(piece.data.x)):
            row, channel, problem = found
            starts = np.cumsum([0, *map(len, piece.data.x)])
            index = int(np.searchsorted(starts, row, "right")) - 1
            where = f"frame {row - starts[index] + 1}, channel {channel + 1}"
            raise InputError(f"{_place(piece, index)}, {where}: {problem}")


def _check_labels(pieces: Sequence[DataPart]) -> None:
    """Reject a mix of text and numeric labels, and inconsistent spellings."""
    # The text "1" never equals the number 1, so every test sequence would count as an error.
    is_text = {
        piece.data.y.dtype.kind == "U": piece.path for piece in pieces if piece.data.y is not None
    }
    if len(is_text) > 1:
        raise InputError(
            f"{is_text[True]}: labels are text here, but other labels in {is_text[False]} are "
            "numbers; save them all in one way"
        )
    for role, attribute in (("label", "y"), ("speaker", "speakers")):
        spelled = [
            (_place(piece, index), value)
            for piece in pieces
            if (column := getattr(piece.data, attribute)) is not None
            for index, values in enumerate(column)
            for value in np.unique(values)
            if isinstance(value, str)
        ]
        places, texts = zip(*spelled, strict=True) if spelled else ((), ())
        require_consistent_spelling(role, texts, places.__getitem__)


def _join(parts: Sequence[Dataset], notes: Sequence[str]) -> Dataset:
    """Concatenate data sets, and renumber their folds from 0. A single fold is dropped."""
    joined = concatenate(parts)
    folds = None
    if joined.folds is not None and len(np.unique(joined.folds)) > 1:
        folds = np.unique(joined.folds, return_inverse=True)[1]
    return replace(joined, folds=folds, notes=tuple(dict.fromkeys(notes)))
