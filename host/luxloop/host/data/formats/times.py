"""The times in a table: numbers, dates or times of day."""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from itertools import product

import numpy as np

from luxloop.host.data.formats.columns import plain_name
from luxloop.host.data.formats.numerals import DecimalMarks
from luxloop.host.data.formats.table import Table
from luxloop.spec.arrays import Floats, Indices
from luxloop.spec.errors import InputError

_DATES = (
    "%d/%m/%Y",
    "%m/%d/%Y",
    "%d/%m/%y",
    "%m/%d/%y",
    "%Y/%m/%d",
    "%d/%b/%Y",
    "%d/%b/%y",
    "%d %b %Y",
    "%d %B %Y",
    "%b %d, %Y",
    "%B %d, %Y",
    "%Y/%m",
)
_HOURS = ("", " %H:%M", " %H:%M:%S", " %I:%M %p", " %I:%M:%S %p")
# Months differ in length by less than this.
_EVEN = 1.5


def parse_time(cell: str, line: int, column: str, marks: DecimalMarks) -> float:
    """A number, or the seconds of an ISO 8601 date or time of day."""
    try:
        return marks.parse([cell], line, [column])[0]
    except InputError as error:
        try:
            moment = datetime.fromisoformat(f"2000-01-01 {cell}" if cell[2:3] == ":" else cell)
        except ValueError:
            raise error from None
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


def order_in_time(
    table: Table, column: str, cells: Sequence[str], lines: Sequence[int], *, is_certain: bool
) -> tuple[Indices, list[str]]:
    """The order of a series' rows, and notes. ``is_certain`` if the user named the column."""
    times = _parse_times(table, column, cells, lines)
    order, steps = np.argsort(times, kind="stable"), np.diff(times)

    def place(row: int) -> str:
        return f"{table.path}, line {lines[row]}"

    falls = np.flatnonzero(steps <= 0)
    if falls.size and not is_certain and plain_name(column).split()[0] == "t":
        raise InputError(
            f"{place(falls[0] + 1)}: column {column!r} does not rise, so it may not be the time; "
            "name it as the time if it is, and among the inputs if it is not"
        )
    gaps = np.diff(times[order])
    if (repeats := np.flatnonzero(gaps == 0)).size:
        first, second = order[repeats[0] : repeats[0] + 2]
        raise InputError(
            f"{place(second)}: {column} {cells[second]!r} is on line {lines[first]} too; remove "
            "one row, or give 'none' as the time to take the rows as they stand"
        )
    if falls.size and cells[0][2:3] == ":":
        raise InputError(
            f"{place(falls[0] + 1)}: the time of day goes back, perhaps at midnight; add the "
            "date, or give 'none' as the time to take the rows as they stand"
        )
    notes = [f"{table.path}: the rows were put in order of {column}"] if falls.size else []
    usual = np.median(gaps) if gaps.size else 1.0
    if (uneven := np.flatnonzero((gaps > _EVEN * usual) | (gaps < usual / _EVEN))).size:
        notes.append(
            f"{place(order[uneven[0] + 1])}: {column} is unevenly spaced, here and in "
            f"{uneven.size - 1} more places; every row counts as one step"
        )
    return order, notes


def _parse_times(table: Table, column: str, cells: Sequence[str], lines: Sequence[int]) -> Floats:
    marks, rows = DecimalMarks(table.path, table.delimiter), zip(cells, lines, strict=True)
    try:
        return np.array([parse_time(cell, line, column, marks) for cell, line in rows])
    except InputError as error:
        readings = _local_dates(cells)
        if not readings:
            cause = str(error).partition("; ")[0].replace("a finite number", "a time")
            raise InputError(
                f"{cause}; write numbers or dates like 2024-01-31 13:45, or give 'none' as the "
                "time to take the rows as they stand"
            ) from None
    # Only the order matters. So day and month need telling apart only if the rows are in none.
    in_order = [each for each in readings if abs(np.sign(np.diff(each)).sum()) == len(each) - 1]
    if len({np.argsort(each).tobytes() for each in in_order or readings}) > 1:
        raise InputError(
            f"{table.path}, line {lines[0]}: {cells[0]!r} could have its day or its month first; "
            "write dates like 2024-01-31"
        )
    return min(in_order or readings, key=lambda each: float(np.ptp(np.diff(each, prepend=each[0]))))


def _local_dates(cells: Sequence[str]) -> list[Floats]:
    """The seconds of all ``cells``, by each of the spreadsheets' formats that they all fit."""
    plain, readings = [re.sub(r"[-.]", "/", cell) for cell in cells], []
    for form in map("".join, product(_DATES, _HOURS)):
        with suppress(ValueError):
            moments = [datetime.strptime(cell, form).replace(tzinfo=UTC) for cell in plain]
            readings.append(np.array([moment.timestamp() for moment in moments]))
    return readings
