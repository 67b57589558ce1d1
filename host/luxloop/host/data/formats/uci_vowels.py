"""Japanese Vowels as UCI distributes it: `ae.train` and `ae.test`, one frame on each line."""

import re
from pathlib import Path

import numpy as np

from luxloop.host.data.dataset import Dataset
from luxloop.host.data.formats.pieces import DataPart
from luxloop.spec.arrays import Floats
from luxloop.spec.errors import InputError
from luxloop.tables.cells import parse_numbers
from luxloop.tables.text import open_text

_COEFFICIENTS = 12
_END_ROW = [1.0] * _COEFFICIENTS
_PUBLISHED_FRAMES = {"train": 4274, "test": 5687}
_PUBLISHED_COUNTS = {"train": [30] * 9, "test": [31, 35, 88, 44, 29, 24, 40, 50, 29]}


def part_from_name(path: Path) -> str | None:
    """Return the part for ``ae.train`` or ``ae.test``, else None. Browsers may add ``.txt``."""
    name = re.fullmatch(r"ae\.(train|test)(\.txt)?", path.name.casefold())
    return name[1] if name else None


def read_uci_vowels(path: Path, need_labels: bool) -> list[DataPart]:
    """Read the utterances, which come in order of speaker. Labels count the speakers from 1."""
    part = part_from_name(path) or ""
    x = _read_utterances(path)
    shape = (len(x), sum(map(len, x)), x[0].shape[1])
    published = (sum(_PUBLISHED_COUNTS[part]), _PUBLISHED_FRAMES[part], _COEFFICIENTS)
    counts = _read_counts(path, part, len(x))
    notes: tuple[str, ...] = ()
    if counts is None and shape == published:
        counts = _PUBLISHED_COUNTS[part]
        notes = (f"{path}: no size_ae.{part} beside it, so labels follow the published counts",)
    if counts is None and need_labels:
        raise InputError(
            f"{path}: no labels: its (utterances, frames, channels) are {shape}, not the published "
            f"{published}; if it is whole, put each speaker's count in size_ae.{part} beside it"
        )
    y = None if counts is None else np.repeat(np.arange(1, len(counts) + 1), counts)
    names = [f"{path}, sequence {index + 1}" for index in range(len(x))]
    return [DataPart(path, Dataset(x, y, names, notes=notes))]


def _read_utterances(path: Path) -> list[Floats]:
    """Read the frames, split into utterances at rows of ones or else at blank lines."""
    rows = _read_rows(path)
    width = next((len(row) for row in rows if row), 0)
    # Where rows of ones end the utterances, blank lines mean nothing.
    end = _END_ROW if _END_ROW in rows else []
    utterances: list[list[list[float]]] = [[]]
    for line, row in enumerate(rows, 1):
        if row == end:
            utterances.append([])
        elif row and len(row) != width:
            raise InputError(
                f"{path}, line {line}: {len(row)} numbers, where the first row has {width}; "
                "is the file cut short?"
            )
        elif row:
            utterances[-1].append(row)
    if not any(utterances):
        raise InputError(f"{path}: no utterances; the file is empty")
    return [np.array(frames) for frames in utterances if frames]


def _read_counts(path: Path, part: str, utterances: int) -> list[int] | None:
    """Read each speaker's number of utterances from ``size_ae.PART``, if that file exists."""
    names = (f"size_ae.{part}", f"size_ae.{part}.txt")
    beside = (file for file in sorted(path.parent.glob("*")) if file.name.casefold() in names)
    if (sizes := next(beside, None)) is None:
        return None
    counts = [count for row in _read_rows(sizes) for count in row]
    if wrong := [count for count in counts if count < 0 or not count.is_integer()]:
        raise InputError(f"{sizes}: {wrong[0]:g} is not a count of utterances")
    if sum(counts) != utterances:
        raise InputError(
            f"{path}: holds {utterances} utterances, but the counts in {sizes.name} add up to "
            f"{sum(counts):g}; each utterance must end with one blank line or row of ones"
        )
    return list(map(int, counts))


def _read_rows(path: Path) -> list[list[float]]:
    def parse(line: int, text: str) -> list[float]:
        return parse_numbers(text.split(), lambda index: f"{path}, line {line}, number {index + 1}")

    with open_text(path) as file:
        return [parse(line, text) for line, text in enumerate(file, 1)]
