"""Long-format CSV: one row for each frame, with the sequence it belongs to."""

from array import array
from dataclasses import dataclass, field
from pathlib import Path
from unicodedata import normalize

import numpy as np

from luxloop.host.data.dataset import Dataset
from luxloop.host.data.formats.columns import Columns, find_columns, plain_name
from luxloop.host.data.formats.numerals import DecimalMarks
from luxloop.host.data.formats.pieces import Part, Piece, divide, parse_part
from luxloop.host.data.formats.table import Table, read_table
from luxloop.host.data.formats.times import parse_time
from luxloop.host.data.wording import abridge
from luxloop.spec.arrays import Floats, Labels
from luxloop.spec.errors import InputError


@dataclass
class _Sequence:
    name: str
    part: Part | None
    first_row: list[str]
    lines: list[int] = field(default_factory=list)
    times: list[float] = field(default_factory=list)
    values: "array[float]" = field(default_factory=lambda: array("d"))


def read_long_csv(path: Path, need_labels: bool) -> list[Piece]:
    """Read the sequences in the order of their first rows."""
    table = read_table(path)
    columns = find_columns(table)
    if need_labels and columns.label is None:
        raise InputError(f"{path}, line {table.header_line}: no labels; add a column 'label'")
    sequences = _gather(table, columns)
    if not sequences:
        raise InputError(f"{path}: no rows below the header")
    channels = [table.header[index] for index in columns.channels]
    notes = [f"{path}: the channels, in order of name, are {abridge(channels, 16)}"]
    if columns.unused:
        notes.append(
            f"{path}: left out the columns {abridge(table.header[i] for i in columns.unused)}"
        )
    data = Dataset(
        x=[_frames(table, columns, sequence) for sequence in sequences],
        y=_one_each(table, columns.label, sequences, needed=need_labels),
        names=[f"{path}, {sequence.name}" for sequence in sequences],
        speakers=_one_each(table, columns.speaker, sequences, needed=False),
        channels=tuple(name.casefold() for name in channels),
        notes=tuple(notes),
    )
    parts = [sequence.part for sequence in sequences]
    return divide(path, data, parts)


def _gather(table: Table, columns: Columns) -> list[_Sequence]:
    marks = DecimalMarks(table.path, table.delimiter)
    channel_names = [table.header[index] for index in columns.channels]
    sequences: dict[tuple[str, Part | None], _Sequence] = {}
    latest: dict[str, _Sequence] = {}
    previous = None
    for line, cells in table.rows():
        place = f"{table.path}, line {line}"
        table.check_named(line, cells)
        if not (key := cells[columns.sequence]):
            raise InputError(f"{place}: the sequence is blank; fill it in on every row")
        part = None if columns.split is None else parse_part(cells[columns.split], place)
        if (sequence := sequences.get((key, part))) is None:
            name = f"{part} sequence {key}" if part else f"sequence {key}"
            sequence = sequences[key, part] = _Sequence(name, part, cells)
        else:
            _check_same_sequence(table, columns, sequence, cells, place)
            if latest[key] is not sequence:
                raise InputError(
                    f"{place}: sequence {key} goes back and forth between train and test; "
                    "split whole sequences, not rows"
                )
            if columns.order is None and sequence is not previous:
                raise InputError(
                    f"{place}: {sequence.name} appears again after it ended on line "
                    f"{sequence.lines[-1]}; if it is the same sequence, add a column 'frame' "
                    "that orders its rows, and if not, give it an id of its own"
                )
        previous = latest[key] = sequence
        sequence.lines.append(line)
        values = [cells[index] for index in columns.channels]
        sequence.values.extend(marks.parse(values, line, channel_names))
        if columns.order is not None:
            name = table.header[columns.order]
            sequence.times.append(parse_time(cells[columns.order], line, name, marks))
    marks.check()
    return list(sequences.values())


def _check_same_sequence(
    table: Table, columns: Columns, sequence: _Sequence, cells: list[str], place: str
) -> None:
    for column in (columns.label, columns.speaker):
        if column is not None and cells[column] != sequence.first_row[column]:
            raise InputError(
                f"{place}: {sequence.name} has {table.header[column]} {cells[column]!r} here but "
                f"{sequence.first_row[column]!r} on line {sequence.lines[0]}; correct it, or if "
                "these are two sequences, give each an id of its own"
            )


def _frames(table: Table, columns: Columns, sequence: _Sequence) -> Floats:
    frames = np.array(sequence.values).reshape(len(sequence.lines), -1)
    if columns.order is None:
        return frames
    name = table.header[columns.order]
    times, lines = np.array(sequence.times), np.array(sequence.lines)
    may_be_channel = plain_name(name).split()[0] == "t"  # a temperature, say
    if may_be_channel and (falls := np.flatnonzero(np.diff(times) <= 0)).size:
        raise InputError(
            f"{table.path}, line {lines[falls[0] + 1]}: column {name!r} does not rise, so it may "
            "not be the time; rename it 'time' if it is, and anything else if it is a channel"
        )
    order = np.argsort(times, kind="stable")
    if (repeats := np.flatnonzero(np.diff(times[order]) == 0)).size:
        first, second = order[repeats[0] : repeats[0] + 2]
        raise InputError(
            f"{table.path}, line {lines[second]}: {sequence.name} already has {name} "
            f"{times[first]:.15g}, on line {lines[first]}; remove one row, or if these are two "
            "sequences, give each an id of its own"
        )
    return frames[order]


def _one_each(
    table: Table, column: int | None, sequences: list[_Sequence], *, needed: bool
) -> Labels | None:
    if column is None:
        return None
    # An accent may be part of its letter or follow it. Both are the same label.
    values = [normalize("NFC", sequence.first_row[column]) for sequence in sequences]
    if all(values):
        return np.array(values)
    if not needed and not any(values):
        return None
    blank = sequences[values.index("")]
    raise InputError(
        f"{table.path}, line {blank.lines[0]}: {blank.name} has a blank {table.header[column]}; "
        "fill it in"
    )
