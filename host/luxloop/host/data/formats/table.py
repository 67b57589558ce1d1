"""The one place that reads CSV."""

import csv
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path

from luxloop.host.data.formats.text import open_text
from luxloop.spec.errors import InputError

_DELIMITERS = ",;\t"
_LINES_SEARCHED_FOR_HEADER = 100
# Width alone cannot tell a header from a title with commas in it, nor a delimiter from a decimal
# comma. The column names of luxloop's tables can.
_HEADER_WORDS = frozenset({"sequence", "label", "speaker", "split", "path", "file", "filename"})


@dataclass(frozen=True)
class Table:
    """A CSV file whose header has been found. Cells have no space around them."""

    path: Path
    header: list[str]
    header_line: int
    delimiter: str

    def column(self, *names: str) -> int | None:
        """Index of the column with the first of these lower-case names that the header has."""
        header = [name.casefold() for name in self.header]
        for name in names:
            if header.count(name) > 1:
                raise InputError(
                    f"{self.path}, line {self.header_line}: more than one column is named "
                    f"{name!r}; rename or remove the others"
                )
            if name in header:
                return header.index(name)
        return None

    def rows(self) -> Iterator[tuple[int, list[str]]]:
        """Yield the line number and the cells, one for each column, of every row with content."""
        width = len(self.header)
        with open_text(self.path) as file:
            lines = islice(file, self.header_line, None)
            reader = csv.reader(lines, delimiter=self.delimiter, skipinitialspace=True, strict=True)
            next_line = self.header_line + 1
            try:
                for row in reader:
                    line, next_line = next_line, self.header_line + reader.line_num + 1
                    cells = [cell.strip() for cell in row]
                    # Files that were joined end to end repeat their header.
                    if not any(cells) or cells[:width] == self.header:
                        continue
                    if len(cells) < width or any(cells[width:]):
                        raise self._ragged(line, cells)
                    yield line, cells[:width]
            except csv.Error as error:
                raise InputError(
                    f"{self.path}, line {next_line}: {error}; look for a stray quotation mark"
                ) from error

    def check_named(self, line: int, cells: list[str]) -> None:
        """Refuse a value in a column with no name."""
        if stray := [cells[index] for index in self._nameless if cells[index]]:
            raise InputError(
                f"{self.path}, line {line}: {stray[0]!r} is in a column with no name; name it"
            )

    @cached_property
    def _nameless(self) -> list[int]:
        # The first column may be the row numbers of pandas or R.
        return [index for index, name in enumerate(self.header) if index and not name]

    def _ragged(self, line: int, cells: list[str]) -> InputError:
        fix = (
            "complete the row or remove it"
            if len(cells) < len(self.header)
            else f"name every column, and put quotes around values that hold {self.delimiter!r}"
        )
        return InputError(
            f"{self.path}, line {line}: the header has {len(self.header)} columns, but the row "
            f"that starts with {cells[0][:40]!r} has {len(cells)}; {fix}"
        )


def read_table(path: Path, likeness: Callable[[Table], tuple[int, ...]] | None = None) -> Table:
    """Find the delimiter (comma, semicolon or tab) and the header, below any title rows.

    ``likeness`` ranks the rows that could be the header.
    """
    with open_text(path) as file:
        lines = list(islice(file, _LINES_SEARCHED_FOR_HEADER))
    candidates = []
    for delimiter in _DELIMITERS:
        reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
        # Under the wrong delimiter, a long line is one cell and may pass csv's size limit.
        with suppress(csv.Error):
            for row in reader:
                if header := _as_header(row):
                    candidates.append(Table(path, header, reader.line_num, delimiter))
    if not candidates:
        raise InputError(f"{path}: no header row; the table is empty")
    return max(candidates, key=likeness or _header_likeness)


def _as_header(row: list[str]) -> list[str]:
    names = [cell.strip() for cell in row]
    if names:
        names[0] = names[0].removeprefix("# ")  # as numpy.savetxt writes a header
    while names and not names[-1]:
        names.pop()
    return names


def _header_likeness(table: Table) -> tuple[int, int, int]:
    known = _HEADER_WORDS.intersection(name.casefold() for name in table.header)
    return len(known), len(table.header), -table.header_line
