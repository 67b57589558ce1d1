"""Reading of a table's numeric columns as a time series."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from luxloop.host.data.formats.roles import ROLES
from luxloop.host.data.wording import abridge
from luxloop.spec.arrays import Floats, Indices
from luxloop.spec.errors import InputError
from luxloop.tables.dates import Times, holds_dates, written
from luxloop.tables.read import read_table
from luxloop.tables.table import Dialect, Table
from luxloop.tables.times import Timeline, find_time, named, order_in_time
from luxloop.tables.trace import stated_time_base
from luxloop.tables.wording import natural_order


@dataclass(frozen=True, eq=False)
class SeriesFile:
    """The ``chosen`` columns of a table, in order of name, and the ``order`` of its rows."""

    table: Table
    chosen: list[int]
    timeline: Timeline
    order: Indices | slice
    notes: tuple[str, ...]

    def names(self, wanted: Sequence[str] | None = None) -> list[str]:
        """Return the table's spelling of the ``wanted`` columns, or of all chosen ones."""
        columns = self.chosen if wanted is None else self.table.columns(wanted)
        return [self.table.names[n] for n in columns if n in self.chosen]

    def values(self, names: Sequence[str]) -> Floats:
        """Return the named columns as a ``(steps, columns)`` array, in time order."""
        return np.ascontiguousarray(self.table.values(self.table.columns(names))[self.order])

    @property
    def lines(self) -> Indices:
        """The line of the file that each step came from."""
        return self.table.cells.index.to_numpy()[self.order]

    @property
    def times(self) -> Times | None:
        """The time of each step, from the file's stated time base or its time columns."""
        if stated := stated_time_base(self.table, self.timeline):
            return stated[1] + stated[0] * np.arange(len(self.table))
        return None if self.timeline.values is None else self.timeline.values[self.order]

    @property
    def written_times(self) -> list[str] | None:
        """The time of each step as the file writes it, if it has a time column."""
        columns = self.timeline.columns
        return written(self.table, columns).iloc[self.order].tolist() if columns else None


def read_series_file(
    path: Path,
    dialect: Dialect,
    *,
    time: str | None,
    needed: Sequence[str],
    optional: Sequence[str] = (),
    others: bool = False,
) -> SeriesFile:
    """Read the ``needed`` columns, complete ``optional`` ones, and with ``others`` all numbers."""
    table = read_table(path, dialect)
    chosen = table.columns(needed)
    chosen += [n for name in optional for n in table.find(name) if not table.is_missing(n).any()]
    timeline = find_time(table, time, taken=chosen)
    ids = [n for n in named(table, ROLES["sequence"]) if n not in chosen]
    # An id that differs on every row only numbers the rows.
    if ids and 1 < (count := table.cells[ids[0]].nunique()) < len(table):
        raise InputError(
            f"{path}: column {table.names[ids[0]]!r} names {count} series, and a file holds one; "
            "in Python, ReservoirRegressor takes a list of them"
        )
    if others:
        excluded = {*timeline.clocks, *ids, *named(table, ROLES["unused"])}
        chosen += [n for n in table.numeric_columns if n not in excluded]
    if not chosen:
        raise InputError(f"{table.header_place}: no column of numbers among {abridge(table.names)}")
    if dated := [table.names[n] for n in chosen if holds_dates(table, n)]:
        raise InputError(f"{table.header_place}: column {dated[0]!r} holds dates, not numbers")
    chosen = sorted(set(chosen), key=lambda n: natural_order(table.names[n]))
    order, notes = order_in_time(table, timeline)
    notes += [*table.notes, *timeline.notes * others, *table.left_out([*chosen, *timeline.columns])]
    return SeriesFile(table, chosen, timeline, order, tuple(notes))
