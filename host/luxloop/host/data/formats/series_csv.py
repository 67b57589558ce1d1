"""CSV that holds one series: a row for each step, and a column for each quantity."""

import re
from array import array
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from unicodedata import normalize

import numpy as np

from luxloop.host.data.formats.columns import matching, plain_name, text_columns
from luxloop.host.data.formats.folders import natural_order
from luxloop.host.data.formats.numerals import MISSING, DecimalMarks
from luxloop.host.data.formats.table import Table, read_table
from luxloop.host.data.formats.times import order_in_time
from luxloop.host.data.wording import abridge
from luxloop.spec.arrays import Floats
from luxloop.spec.errors import InputError

NO_TIME = "none"
_CALENDAR = re.compile(r"date( ?time)?")
_DATE_LIKE = re.compile(r"\d+:\d\d|\d+([-./])\d\d?\1\d+")
_NUMBER_LIKE = re.compile(r"[-+.,]*\d[-+.,:;/\d\seE]*")


@dataclass(frozen=True, eq=False)
class SeriesTable:
    """Columns of numbers in order of name, with their rows in order of time.

    Attributes
    ----------
    times : each row's time as it was written, if the table has any.
    """

    columns: dict[str, Floats]
    times: list[str] | None
    notes: tuple[str, ...]

    @property
    def names(self) -> list[str]:
        return list(self.columns)

    def named(self, names: Sequence[str]) -> list[str]:
        """Those of ``names`` that the table has, as it spells them."""
        spelled = {_key(name): name for name in self.columns}
        return [spelled[key] for key in dict.fromkeys(map(_key, names)) if key in spelled]

    def values(self, names: Sequence[str]) -> Floats:
        return np.column_stack([self.columns[name] for name in self.named(names)])


def read_series_csv(
    path: Path,
    *,
    time: str | None,
    needed: Sequence[str],
    optional: Sequence[str] = (),
    others: bool = False,
) -> SeriesTable:
    """The ``needed`` columns, ``optional`` ones that are filled in, and any ``others``.

    ``time`` names the column that orders the rows. None looks for one, and `NO_TIME` does not.
    """
    if path.is_dir() or path.suffix.casefold() in (".npz", ".npy", ".mat", ".ts", ".xlsx"):
        raise InputError(f"{path}: a series is read from a CSV file")
    table = read_table(path, likeness=lambda table: _header_likeness(table, needed))
    place = f"{path}, line {table.header_line}"
    if _is_numbers(table) and not _found(table, needed):
        raise InputError(f"{place}: these are values; add a first row that names the columns")
    chosen = [_column(table, name) for name in needed]
    for index in (_column(table, name) for name in _found(table, optional)):
        if index not in chosen and all(
            row[index].casefold() not in MISSING for _, row in table.rows()
        ):
            chosen.append(index)
    clocks = [i for i, name in enumerate(table.header) if _CALENDAR.fullmatch(plain_name(name))]
    clocks = [index for index in clocks + matching(table, "order") if index not in chosen]
    # A date and a time of day may each have a column.
    clock = clocks[: 1 + bool(clocks and _CALENDAR.fullmatch(plain_name(table.header[clocks[0]])))]
    if time is not None:
        clock = [] if time == NO_TIME else [_column(table, time)]
    labels = [index for index in matching(table, "sequence") if index not in chosen]
    if others:
        rest = {index for index, name in enumerate(table.header) if name}
        rest -= {*chosen, *clocks, *clock, *labels, *matching(table, "unused")}
        chosen += [_column(table, table.header[i]) for i in rest - text_columns(table, rest)]
    if not chosen:
        raise InputError(f"{place}: no column of numbers among {abridge(table.header)}")
    chosen = sorted(set(chosen), key=lambda index: natural_order(table.header[index]))

    for _, cells in islice(table.rows(), 1):
        if dated := [table.header[i] for i in chosen if _DATE_LIKE.match(cells[i])]:
            raise InputError(
                f"{place}: column {dated[0]!r} holds dates or times: order the rows by it with "
                "--time, or leave it out with --inputs"
            )
    values, lines, times = _gather(table, chosen, clock, labels, others)
    notes: list[str] = []
    if clock:
        name = " and ".join(table.header[index] for index in clock)
        order, notes = order_in_time(table, name, times, lines, is_certain=time is not None)
        values, times = values[order], [times[index] for index in order]
    elif (spacing := np.diff(lines)).size and spacing.max() > spacing.min():
        gap = f"{path}, line {lines[int(spacing.argmax())] + 1}"
        if len(table.header) == 1:
            raise InputError(f"{gap}: the line has no value; fill it in, or remove it")
        notes = [f"{gap}: rows with no values are not counted as steps"]
    if unused := [n for i, n in enumerate(table.header) if n and i not in (*chosen, *clock)]:
        notes.append(f"{path}: left out the columns {abridge(unused)}")
    columns = {table.header[index]: values[:, n] for n, index in enumerate(chosen)}
    return SeriesTable(columns, times if clock else None, tuple(notes))


def _gather(
    table: Table, chosen: list[int], clock: list[int], labels: list[int], others: bool
) -> tuple[Floats, list[int], list[str]]:
    marks, names = DecimalMarks(table.path, table.delimiter), [table.header[i] for i in chosen]
    values, lines, times, series = array("d"), [], [], set[str]()
    for line, cells in table.rows():
        if others:
            table.check_named(line, cells)
        values.extend(marks.parse([cells[index] for index in chosen], line, names))
        lines.append(line)
        times.append(" ".join(cells[index] for index in clock))
        series.update(cells[index] for index in labels[:1])
    marks.check()
    if not lines:
        raise InputError(f"{table.path}: no rows below the header")
    # An id that differs on every row only numbers the rows.
    if 1 < len(series) < len(lines):
        raise InputError(
            f"{table.path}: column {table.header[labels[0]]!r} names {len(series)} series, and a "
            "file holds one; in Python, ReservoirRegressor takes a list of them"
        )
    return np.array(values).reshape(len(lines), -1), lines, times


def _key(name: str) -> str:
    return normalize("NFC", name).strip().casefold()


def _found(table: Table, names: Sequence[str]) -> list[str]:
    header = set(map(_key, table.header))
    return [name for name in names if _key(name) in header]


def _column(table: Table, name: str) -> int:
    spelled = next((each for each in table.header if each and _key(each) == _key(name)), None)
    if spelled is None or (index := table.column(spelled.casefold())) is None:
        raise InputError(
            f"{table.path}, line {table.header_line}: no column is named {name!r} "
            f"(found {abridge(map(repr, table.header), 12)})"
        )
    return index


def _is_numbers(table: Table) -> bool:
    return any(_NUMBER_LIKE.fullmatch(name) for name in table.header[-1:])


def _header_likeness(table: Table, names: Sequence[str]) -> tuple[int, ...]:
    has_time = bool(matching(table, "order"))
    words = not any(map(_NUMBER_LIKE.fullmatch, table.header))
    known = len(_found(table, names)) + has_time
    return known, words, len(table.header), -table.header_line
